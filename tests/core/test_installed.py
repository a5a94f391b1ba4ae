"""Our own reading of entry points finds what importlib-metadata does."""

import shutil
import sys

import importlib_metadata
import pytest

from pmuctl._plugins.installed import entry_points
from pmuctl.testing import Tree
from support.boxes import distribution

GROUP = "pmuctl.plugins"


def ours():
    return {(p.name, p.module, p.attr, p.dist.field("Version")) for p in entry_points(GROUP)}


def theirs():
    points = importlib_metadata.entry_points(group=GROUP)
    return {(p.name, p.module, p.attr or "", p.dist.version) for p in points}


@pytest.mark.parametrize("is_zipped", [False, True])
def test_in_folders_and_in_zip_files(tmp_path, monkeypatch, is_zipped):
    folder = tmp_path / "site"
    distribution(folder, "pmuctl-one", "", more="# a comment\n  two  =  one.deep : A.b  [extra]\n")
    Tree(
        folder,
        {
            "old.egg-info/PKG-INFO": "Name: old\nVersion: 3\n",
            "old.egg-info/entry_points.txt": f"[console_scripts]\na=b\n\n[{GROUP}]\r\nold=old\r\n",
        },
    )
    monkeypatch.syspath_prepend(shutil.make_archive(folder, "zip", folder) if is_zipped else folder)
    assert ours() == theirs()
    assert {("two", "one.deep", "A.b", "1.2"), ("old", "old", "", "3")} < ours()


def test_the_first_on_the_path_hides_its_namesakes(tmp_path, monkeypatch):
    distribution(tmp_path / "first", "pmuctl-one", "", plugin="new")
    distribution(tmp_path / "second", "Pmuctl.One", "", plugin="old")
    monkeypatch.setattr(sys, "path", [str(tmp_path / "first"), str(tmp_path / "second")])
    assert [point.name for point in entry_points(GROUP)] == ["new"]


@pytest.mark.parametrize("damage", [b"[pmuctl.plugins]\nno equals sign\n", b"[pmuctl.\xff\xfe"])
def test_damaged_metadata_costs_only_its_own_plugin(tmp_path, monkeypatch, damage):
    for name in "pmuctl-bad", "pmuctl-good":
        distribution(tmp_path, name, "")
    (tmp_path / "pmuctl_bad-1.2.dist-info/entry_points.txt").write_bytes(damage)
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    assert [point.name for point in entry_points(GROUP)] == ["good"]
