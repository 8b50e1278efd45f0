"""The trace of `profile`."""

import pytest

from devtools import events, flattened, outline
from samples import HOSTILE, long_profile, small_profile, with_names


def test_scopes_and_layers_nest_on_their_tracks(read, render):
    tracks = read(render("trace", small_profile()))
    scope = ("classify", ["MatMul+Add", "Exp"])
    assert {name: outline(slices) for name, slices in tracks.items()} == {
        "Host": ["upload", scope, "download"],
        "Layers": [("classify", [("head", ["dense"])])],
        "GPU": [scope],
    }
    matmul = tracks["GPU"][0]["inner"][0]
    assert (matmul["ts"], matmul["dur"]) == pytest.approx((250, 400), abs=0.01)
    assert matmul["args"]["nodes"] == ["/head/dense/MatMul", "/head/dense/Add"]


def test_an_arrow_leads_from_the_host_to_each_kernel(read, render):
    """The model draws no arrows, so they are held to the format: an end binds to the slice around it."""
    path = render("trace", small_profile())
    slices = [(track, one) for track, roots in read(path).items() for one in flattened(roots)]
    arrows = {}
    for end in events(path, "sf"):
        assert end["ph"] == "s" or end["bp"] == "e"
        around = [
            (end["ph"], track, one["name"])
            for track, one in slices
            if one["tid"] == end["tid"] and one["ts"] <= end["ts"] < one["ts"] + one["dur"]
        ]
        arrows.setdefault((end["cat"], end["id"]), []).append(around[-1])
    assert list(arrows.values()) == [
        [("s", "Host", name), ("f", "GPU", name)] for name in ["MatMul+Add", "Exp"]
    ]


def test_no_slice_is_lost_among_thousands_that_touch(read, render):
    tracks = read(render("trace", long_profile(2000, slowest=0)))
    assert [len(tracks["Host"]), len(tracks["GPU"]), len(tracks["Layers"][0]["inner"])] == [2000, 2000, 200]


def test_names_stay_text(read, render):
    name = HOSTILE + "\n\x00层😀"
    tracks = read(render("trace", with_names(small_profile(), name)))
    assert outline(tracks["GPU"]) == [(name, [name, name])]
