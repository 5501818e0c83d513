"""The example of towns on the globe."""

import pytest

from examples import nearest_towns


def test_the_nearest_towns_lie_on_both_sides_of_the_date_line(capsys):
    nearest_towns.main([])
    lines = capsys.readouterr().out.splitlines()
    assert [line.split("km")[1].strip() for line in lines[1:4]] == ["Suva", "Nuku'alofa", "Apia"]


def test_a_file_with_a_header_and_a_pole(tmp_path, capsys):
    path = tmp_path / "towns.csv"
    path.write_text('name,lat,lon\nNear,89,0\n"Over, there",89,180\n\nFar,0,0\n', encoding="utf-8")
    nearest_towns.main([str(path), "--at", "89.5", "-180", "-k", "1"])
    lines = [" ".join(line.split()) for line in capsys.readouterr().out.splitlines()]
    assert lines[1::2] == ["56 km Over, there", "9,896 km Far, from Near"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,1,2\nb,3\n", "row 2"),
        ("", "fewer than two"),
        ("a,139,35\nb,1,2\n", "139, 35 isn't a latitude"),
        ("a,1,2\nb,1,nan\n", "1, nan isn't a latitude"),
    ],
)
def test_a_bad_file_is_named(tmp_path, capsys, text, cause):
    (path := tmp_path / "towns.csv").write_text(text)
    with pytest.raises(SystemExit):
        nearest_towns.main([str(path)])
    assert cause in capsys.readouterr().err


def test_a_place_off_the_globe_is_refused(capsys):
    with pytest.raises(SystemExit):
        nearest_towns.main(["--at", "139.7", "35.7"])
    assert "--at 139.7, 35.7 isn't a latitude" in capsys.readouterr().err
