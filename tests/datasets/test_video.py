"""Reading video: right frames at right times, and a named cause for each file that cannot be read."""

import subprocess
import sys
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest
from torch.utils.data import DataLoader

from tadbench.datasets.errors import InputError, UnreadableVideo
from tadbench.datasets.video import decoders as reading
from tadbench.datasets.video.decoder import _suits_decord
from tadbench.datasets.video.finding import find_videos
from tadbench.datasets.video.frames import open_video
from tadbench.datasets.video.index import MAX_VIDEO_BYTES, frame_times
from tadbench.datasets.video.messages import Request
from tadbench.harness import detect


def numbers(frames):
    """The top half of each frame shows its number as eight bars, least significant first."""
    return ((frames[:, 12, 4::8, 1] > 127) << np.arange(8)).sum(axis=1).tolist()


def numbered(
    path,
    count=60,
    codec="libx264",
    pixels="yuv420p",
    turn=0,
    first=0,
    size=(128, 96),
    options=None,
    sound=0,
    mirror=False,
):
    with av.open(str(path), "w") as container:
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        stream = container.add_stream(codec, 30, options or {"g": "12"})
        encoder = stream.codec_context
        encoder.width, encoder.height, encoder.pix_fmt = (*(size[::-1] if turn % 180 else size), pixels)
        if turn or mirror:
            if not hasattr(stream, "set_display_rotation"):
                pytest.skip("this PyAV cannot write a display matrix")
            stream.set_display_rotation(turn, hflip=mirror)
        for number in range(count):
            image = np.zeros((96, 128, 3), np.uint8)
            image[:48] = np.repeat(number >> np.arange(8) & 1, 16)[:, None] * 255
            frame = av.VideoFrame.from_ndarray(
                np.ascontiguousarray(np.rot90(image[:, ::-1] if mirror else image, -turn // 90)), "rgb24"
            )
            frame.pts, frame.time_base = first + number, Fraction(1, 30)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    return path


@pytest.fixture
def cases(reference):
    return reference.parent / "cases/videos"


def reads_in_any_order(video, expected):
    assert numbers(video.read(64)) == numbers(replace(video, plain=False).read(64)) == expected
    for start in (len(video) - 1, len(video) // 2, 1):
        assert numbers(video.read(64, start, start + 5)) == expected[start : start + 5]
    sparse = video.resampled(3)
    assert numbers(sparse.read(64)) == [expected[source] for source in sparse.sources]


LAST_TIMES = {
    **dict.fromkeys(["plain.mp4", "vp8.webm", "av1.mp4", "mirrored.mp4", "transport.ts"], 239 / 30),
    **dict.fromkeys(["late_start.avi", "late_start.flv"], 239 / 30),
    "variable_rate.mp4": 15.9,
    "repeated_time.mkv": 11.95,
    "short.mp4": 8 / 30,
}


@pytest.mark.parametrize(("name", "last"), LAST_TIMES.items())
def test_the_reference_videos_are_found_and_read_from_every_start(cases, tmp_path, name, last):
    (tmp_path / name).symlink_to(cases / name)
    video, expected = open_video(find_videos(tmp_path, [name])[name]), list(range(9 if name == "short.mp4" else 240))
    reads_in_any_order(video, expected)
    assert [numbers(video.read(64, start, start + 2)) for start in expected] == [
        expected[at : at + 2] for at in expected
    ]
    assert (video.edges[0], video.edges[-2], np.diff(video.edges).min() > 0) == (0, pytest.approx(last, abs=2e-3), True)


@pytest.mark.parametrize(
    ("stamps", "times"),
    [
        ([0, 3, 1, 2], [0, 1, 2, 3]),
        ([0, 1, 1, 3, 7], [0, 1, 2, 3, 7]),
        ([0, 0, 2, 2, 4, 4], [0, 1, 2, 3, 4, 5]),
        ([5, 5, 5], [5, 5.5, 6]),
        ([0, np.nan, np.nan], [0, 0.5, 1]),
        ([*range(100), *range(100)], range(200)),
    ],
)
def test_repeated_missing_and_restarted_timestamps_still_rise(stamps, times):
    assert frame_times(np.array(stamps, float), 0.5) == pytest.approx(list(times))


@pytest.mark.parametrize(("count", "firsts"), [(60, (9, 9)), (20, (9, 9)), (60, (9, 108_000)), (120, (2_863_260,))])
def test_a_clock_that_starts_again_jumps_or_wraps_round_leaves_no_trace(tmp_path, count, firsts):
    parts = [numbered(tmp_path / "part.ts", count, first=first).read_bytes() for first in firsts]
    (tmp_path / "joined.ts").write_bytes(b"".join(parts))
    video = open_video(tmp_path / "joined.ts")
    reads_in_any_order(video, list(range(count)) * len(firsts))
    assert video.edges == pytest.approx(np.arange(count * len(firsts) + 1) / 30, abs=2e-3)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mkv", {"options": {"x264-params": "open-gop=1:keyint=12:b-adapt=0:bframes=4:scenecut=0"}}),
        ("a.avi", {"codec": "mpeg4", "options": {"bf": "2", "g": "12"}}),
    ],
)
def test_a_copy_cut_at_an_open_group_starts_with_its_first_whole_frame(tmp_path, name, options):
    with (
        av.open(str(numbered(tmp_path / name, **options))) as whole,
        av.open(str(tmp_path / f"cut {name}"), "w") as cut,
    ):
        stream, packets = cut.add_stream_from_template(whole.streams[0]), [own for own in whole.demux() if own.size]
        packets = packets[[at for at, packet in enumerate(packets) if packet.is_keyframe][2] :]
        shift = packets[0].dts if name == "a.avi" else 0
        for packet in packets:
            packet.stream, packet.pts, packet.dts = stream, packet.pts - shift, packet.dts - shift
            cut.mux(packet)
    video = open_video(tmp_path / f"cut {name}")
    assert len(video) == 36 < len(packets)
    reads_in_any_order(video, list(range(24, 60)))


def test_a_broadcast_that_is_joined_late_starts_with_its_first_whole_frame(tmp_path):
    whole = numbered(tmp_path / "a.ts", options={"x264-params": "keyint=12:scenecut=0"}).read_bytes()
    (tmp_path / "a.ts").write_bytes(whole[188 * 12 :])
    reads_in_any_order(open_video(tmp_path / "a.ts"), list(range(12, 60)))


def test_a_tag_in_another_encoding_does_no_harm(tmp_path):
    path = numbered(tmp_path / "a.avi", codec="mpeg4")
    path.write_bytes(path.read_bytes().replace(b"Lavf", b"L\xe4vf"))
    assert len(open_video(path).read(16)) == 60


def test_times_come_from_timestamps(cases):
    video = open_video(cases / "variable_rate.mp4")
    assert video.seconds(np.array([30, 239])) == pytest.approx([1, 15.9])
    assert np.diff(video.resampled(2).edges)[:-1] == pytest.approx(0.5)


@pytest.mark.parametrize("name", ["videos/v_Diving_g01_c01.avi", "kth/videos/person07_running_d3_uncomp.avi"])
def test_a_real_avi_gives_the_same_frames_from_any_start(reference, name):
    video = open_video(reference / name)
    whole = video.read(16)
    assert all((video.read(16, start) == whole[start:]).all() for start in (1, 21, 40, 130, len(video) - 1))


def test_ogg_reads_whole(reference):
    assert len(open_video(reference / "kth/videos/person01_walking_d1_uncomp.ogg").read(16)) == 555


MADE = {
    "upright.mov": {"turn": -90},
    "upside down.mp4": {"turn": 180},
    **{f"mirrored {turn}.mp4": {"turn": turn, "mirror": True} for turn in (0, 90, 180, -90)},
    "mpeg-2.ts": {"codec": "mpeg2video", "options": {"bf": "2", "g": "12"}},
    "late.flv": {"codec": "flv", "first": 6},
    "hevc 10 bit.mp4": {
        "codec": "libx265",
        "pixels": "yuv420p10le",
        "options": {"x265-params": "keyint=12:log-level=0"},
    },
    "prores.mov": {"codec": "prores_ks", "pixels": "yuv422p10le"},
    "late start.mkv": {"first": 300},
    "camcorder.ts": {"first": 42},
    "longer sound first.mp4": {"sound": 5},
    "longer sound.mkv": {"sound": 5},
    "b frames.avi": {"codec": "mpeg4", "options": {"bf": "2"}},
    "h264.avi": {},
    "plain.avi": {"codec": "mpeg4"},
    "odd size é.webm": {"codec": "libvpx-vp9", "size": (131, 97)},
}


@pytest.mark.parametrize(("name", "options"), MADE.items(), ids=MADE)
def test_what_phones_and_editors_produce(tmp_path, name, options):
    video = open_video(numbered(tmp_path / name, **options))
    reads_in_any_order(video, list(range(60)))
    assert video.edges == pytest.approx(np.arange(61) / 30, abs=2e-3)


def test_frames_that_an_edit_list_hides_stay_hidden(tmp_path):
    video = open_video(numbered(tmp_path / "trimmed.mp4", first=-7))
    reads_in_any_order(video, list(range(7, 60)))


def test_decord_reads_a_plain_video_and_pyav_does_without_it(tmp_path, monkeypatch):
    pytest.importorskip("decord")
    video = open_video(numbered(tmp_path / "a.mp4"))
    for spoil in ("decoder._with_pyav = None", "sys.modules['decord'] = None"):
        reading.stop_decoders()
        code = f"import sys; from tadbench.datasets.video import decoder; {spoil}; decoder.serve()"
        monkeypatch.setattr(reading, "DECODER", [sys.executable, "-P", "-c", code])
        assert numbers(video.read(64)) == list(range(60))
    reading.stop_decoders()


def test_a_long_video_is_kept_from_decord_whose_read_ahead_has_no_bound():
    suited = [_suits_decord(Request("a.mp4", [0, 1], count, 112, True)) for count in (3600, 108_000)]
    assert suited == [True, False]


def test_bad_files_are_named_and_the_others_kept(cases, tiny_run, tmp_path):
    causes = {"truncated": "cut off", "damaged": "damaged", "empty": "empty", "web_page": "web page", "no": "opened"}
    found = detect(
        tiny_run.folder, [cases / f"{name}.mp4" for name in ("short", *causes, "plain")], tmp_path / "d.json"
    )
    assert found.detections.videos == ("short", "plain")
    assert all(cause in found.unreadable[str(cases / f"{name}.mp4")] for name, cause in causes.items())


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv", "a.avi"])
def test_half_a_download_is_refused(tmp_path, name):
    path = numbered(tmp_path / name, 240)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(UnreadableVideo, match="cut off"):
        open_video(path).read(16)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("time.sleep(99)", "hung"),
        ("os.abort()", "crashed"),
        ("open('/home/anna/x.so')", r"crashed \(status 1\): FileNotFoundError: .* '\.\.\./x\.so'$"),
    ],
)
def test_a_decoder_that_hangs_or_crashes_costs_one_video(tmp_path, monkeypatch, fault, cause):
    video = open_video(numbered(tmp_path / "a.mp4"))
    reading.stop_decoders()
    with monkeypatch.context() as patch, pytest.raises(UnreadableVideo, match=cause):
        patch.setattr(reading, "DECODER", [sys.executable, "-c", f"import os, time; {fault}"])
        patch.setattr(reading, "PATIENCE_SECONDS", 1 if cause == "hung" else 60)
        video.read(16)
    assert len(video.read(16)) == 60


def test_a_decoder_that_is_told_to_stop_blames_no_video(tmp_path, monkeypatch):
    video = open_video(numbered(tmp_path / "a.mp4"))
    reading.stop_decoders()
    monkeypatch.setattr(reading, "DECODER", [sys.executable, "-c", "import signal; signal.raise_signal(15)"])
    with pytest.raises(InputError, match="told to stop") as raised:
        video.read(16)
    assert not isinstance(raised.value, UnreadableVideo)


def test_ctrl_c_does_not_reach_the_decoder(tmp_path):
    code = (
        "import os, pathlib, signal, sys; from tadbench.datasets.video.frames import open_video\n"
        "signal.signal(signal.SIGINT, lambda *_: None)\n"
        "chunks = open_video(pathlib.Path(sys.argv[1])).chunks(128)\n"
        "first = len(next(chunks)); os.killpg(0, signal.SIGINT); print(first + sum(map(len, chunks)))"
    )
    command = [sys.executable, "-P", "-c", code, numbered(tmp_path / "a.mp4", 500)]
    assert int(subprocess.check_output(command, start_new_session=True)) == 500


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_data_loaders_workers_get_decoders_of_their_own(tmp_path):
    video = open_video(numbered(tmp_path / "a.mp4"))
    loader = DataLoader(
        range(8), None, num_workers=2, collate_fn=lambda at: numbers(video.read(64, at)), multiprocessing_context="fork"
    )
    assert list(loader) == [list(range(at, 60)) for at in range(8)]
    assert len(video.read(16)) == 60


def test_files_and_frames_past_the_limits_are_refused(tmp_path):
    with (tmp_path / "huge.mp4").open("wb") as sparse:
        sparse.truncate(MAX_VIDEO_BYTES + 1)
    wide = numbered(tmp_path / "wide.avi", 1, "mjpeg", "yuvj420p", size=(8208, 8192))
    for path in (tmp_path / "huge.mp4", wide):
        with pytest.raises(UnreadableVideo, match="limit"):
            open_video(path)
    (tmp_path / "huge.mp4").unlink()


def test_a_playlist_under_a_videos_name_opens_nothing(tmp_path):
    numbered(tmp_path / "other.mp4")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(UnreadableVideo, match="not a video"):
        open_video(tmp_path / "list.mp4")
