"""Reading video: right frames at right times, and a named cause for each file that cannot be read."""

import sys
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
import pytest

from tadbench.datasets import video as reading
from tadbench.datasets.decoder import _suits_decord
from tadbench.datasets.errors import UnreadableVideo
from tadbench.datasets.video import Request, open_video
from tadbench.harness import detect


def numbers(frames):
    """The top half of each frame shows its number as eight bars, least significant first."""
    return ((frames[:, 12, 4::8, 1] > 127) << np.arange(8)).sum(axis=1).tolist()


def numbered(path, count=60, codec="libx264", pixels="yuv420p", turn=0, first=0, size=(128, 96), options=None, sound=0):
    with av.open(str(path), "w") as container:
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        stream = container.add_stream(codec, 30, options or {"g": "12"})
        stream.width, stream.height, stream.pix_fmt = (*(size[::-1] if turn % 180 else size), pixels)
        if turn:
            stream.set_display_rotation(turn)
        for number in range(count):
            image = np.zeros((96, 128, 3), np.uint8)
            image[:48] = np.repeat(number >> np.arange(8) & 1, 16)[:, None] * 255
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(image, -turn // 90)), "rgb24")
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


@pytest.mark.parametrize("name", ["plain.mp4", "vp8.webm", "av1.mp4", "variable_rate.mp4", "short.mp4"])
def test_the_reference_videos_read_in_any_order(cases, name):
    reads_in_any_order(open_video(cases / name), list(range(9 if name == "short.mp4" else 240)))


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
        code = f"import sys; from tadbench.datasets import decoder; {spoil}; decoder.serve()"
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


@pytest.mark.parametrize(("fault", "cause"), [("time.sleep(99)", "hung"), ("os.abort()", "crashed")])
def test_a_decoder_that_hangs_or_crashes_costs_one_video(tmp_path, monkeypatch, fault, cause):
    video = open_video(numbered(tmp_path / "a.mp4"))
    reading.stop_decoders()
    with monkeypatch.context() as patch, pytest.raises(UnreadableVideo, match=cause):
        patch.setattr(reading, "DECODER", [sys.executable, "-c", f"import os, time; input(); {fault}"])
        patch.setattr(reading, "PATIENCE_SECONDS", 1 if cause == "hung" else 60)
        video.read(16)
    assert len(video.read(16)) == 60


def test_files_and_frames_past_the_limits_are_refused(tmp_path):
    with (tmp_path / "huge.mp4").open("wb") as sparse:
        sparse.truncate(reading.MAX_VIDEO_BYTES + 1)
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
