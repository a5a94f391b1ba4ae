"""list_folder, safe_name and drive_serial."""

import pytest

from pmuctl import drive_serial, list_folder, safe_name
from pmuctl.testing import Tree


def test_a_folder_is_listed_in_order(tmp_path):
    Tree(tmp_path, {"b/x": "", "a2": "", "a10": ""})
    assert list_folder(tmp_path) == list_folder(str(tmp_path)) == ["a10", "a2", "b"]


@pytest.mark.parametrize("name", ["absent", "file", "file/below", "nul\0"])
def test_what_is_no_folder_has_no_names_and_no_serial(tmp_path, name):
    Tree(tmp_path, {"file": ""})
    assert list_folder(tmp_path / name) == []
    assert drive_serial(tmp_path / name) is None


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("Package id 0", "package_id_0"),
        ("+3.3V-a_b", "+3.3v-a_b"),
        ("cciss!c0d0 [a/b],*:=\n", "cciss_c0d0__a_b______"),
        ("é²\N{KELVIN SIGN}\udcff", "____"),
        ("", ""),
    ],
)
def test_safe_names(text, name):
    assert safe_name(text) == safe_name(name) == name


@pytest.mark.parametrize(
    ("files", "serial"),
    [
        ({"vpd_pg80": b"\0\x80\0\x0a   WD-1 \0\0"}, "WD-1"),
        ({"vpd_pg80": b"\0\x80\0\x02A\xff"}, "A\ufffd"),
        ({"serial": "S4EW  \n"}, "S4EW"),
        ({"vpd_pg80": b"\0\x80\0\x01A", "serial": "B\n"}, "A"),
        ({"vpd_pg80": b"\0\x80\0\x02  ", "serial": "B\n"}, "B"),
        ({"vpd_pg80": b"\0", "serial": "\n"}, None),
    ],
)
def test_serials(tmp_path, files, serial):
    assert drive_serial(Tree(tmp_path, files).root) == serial
