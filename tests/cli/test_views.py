from grafthost.cli import views


def test_a_piped_table_has_one_line_for_each_row(capsys, monkeypatch):
    monkeypatch.setattr(views, "out", views.Stream(stderr=False))
    views.table(["id", "text"], [["a", "word " * 100]], "None.")
    assert len(capsys.readouterr().out.splitlines()) == 2
