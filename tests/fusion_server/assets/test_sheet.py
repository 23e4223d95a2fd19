import pytest

from crossfix.fusion_server.api import assets as routes
from crossfix.fusion_server.assets.registry import Asset
from tests.fusion_server.rest import Served

PUMPS = {"007": Asset("Pump, 7", "pump", {"state": "free"}), "p8": Asset("Pümp 8", "pump")}


@pytest.fixture
def served(site):
    with Served(site) as served:
        yield served


@pytest.mark.parametrize(
    "text",
    [
        'tag,name,kind,state\n007,"Pump, 7",pump,free\np8,"Pümp\n8",pump,\n',
        "\ufeffPumps;;;;\r\n\r\nTag ID;Name;KIND;State;\r\n007;Pump, 7;pump;free;\r\n;;;;\r\np8; Pümp 8 ;pump;;\r\n",
        "state\tkind\tid\tname\nfree\tpump\t007\tPump, 7\n\tpump\tp8\tPümp 8",
    ],
)
def test_a_sheet_is_read_as_people_save_it(served, text):
    assert served.upload(text.encode()).json() == {"tags": 2, "changed": 2, "labels": ["state"], "similar": {}}
    assert served.node.assets.entered == PUMPS


@pytest.mark.parametrize(
    ("text", "assets"),
    [
        ("ID,Name,BLE Tag\n17,Cot,c1\n", {"c1": Asset("Cot", None, {"id": "17"})}),
        ("id,gateway_mac\nC0FFEE000001,x\n", {"C0FFEE000001": Asset(None, None, {"gateway_mac": "x"})}),
        ('tag,"Last\r\ncheck"\r\nc1,May\r\n', {"c1": Asset(None, None, {"last_check": "May"})}),
        ("Stock;2031\ntag;2031\n5;7\n", {"5": Asset(None, None, {"2031": "7"})}),
        ("tag,name,\nc1,Cot,\nc2,Bin,bent\n", {"c1": Asset("Cot"), "c2": Asset("Bin", None, {"column_3": "bent"})}),
        ("name,tag\n# checked in May\n#4 Cot,c1\n", {"c1": Asset("#4 Cot")}),
        ("tag,name,,\nc1,Cot\nc2,Bin\n", {"c1": Asset("Cot"), "c2": Asset("Bin")}),
        ("tag\n001\n002\n", {}),
    ],
)
def test_headers_as_people_write_them(served, text, assets):
    assert served.upload(text.encode()).status_code == 200
    assert served.node.assets.entered == assets
    assert served.upload(served.client.get("/assets.csv").content).json()["changed"] == 0


def test_an_empty_cell_removes_and_a_missing_column_or_row_keeps(served):
    served.describe("a", name="A", kind="bed", labels={"state": "free", "ward": "3"})
    served.describe("b", name="B")
    served.upload(b"tag,kind,state\na,cot,\n")
    assert served.node.assets.entered == {"a": Asset("A", "cot", {"ward": "3"}), "b": Asset("B")}


def test_an_export_guards_formulas_and_comes_back_unchanged(served, site):
    served.describe("-a", name="=1+1", kind="'@x", labels={"note": '+"quoted"; é', "spare": "n/a"})
    served.stand(new=(2, 3))
    content = served.client.get("/assets.csv").content
    assert content.decode().splitlines() == [
        '\ufeff"tag","name","kind","note","spare"',
        '''"'-a","'=1+1","\'\'@x","'+""quoted""; é","n/a"''',
        '"cart","Blue Cart",,,',
        '"new",,,,',
    ]
    assert served.upload(content).json()["changed"] == 0
    with Served(site) as other:
        other.upload(content)
    assert other.node.assets.entered == served.node.assets.entered


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"tag,name\na,A\n\n,B\n", "the file, line 4: tag is ''"),
        (b"tag,name\na,A\nb,B\na,C\n", "line 4: tag 'a' is also in an earlier row"),
        (b"tag,name\na,A\nb," + b"x" * 201, "line 3: name: String should have at most 200"),
        (b"tag,name\na,A\n1.23457E+11,B\n", "line 3: tag is '1.23457E+11', which a spreadsheet has rounded"),
        (b"tag,name\na,A\nc,C\nb,B,more\n", "line 4: it has 3 cells"),
        (b"tag,name\na,A\nTotal,1\n", "line 3: tag is 'Total', which looks like a row of totals"),
        (b"name,tag,kind\nA,a,x\n#2 B,b\n", "line 3: it has 2 cells, and the table has 3"),
        (b"tag,name,kind,state,ward\na,A\nb,B\n", "line 2: it has 2 cells, and the table has 5"),
        (b'tag,name\na,"A\nA"\n,B\n', "line 4: tag is ''"),
        (b"ID,Name,Tracker no\n17,A,t1\n", "in the column 'id' or in 'tracker_no'?"),
        (b"ID,Name,Serial\n17,A,C0:FF:EE:00:00:01\n", "in the column 'id' or in 'serial'?"),
        (b"thing,name\na,A\n", "a column called tag"),
        (b"tag,name,Name\na,A,B\n", "both called 'name'"),
        (b"tag,name\n", "no rows"),
        ("tag,name\na,é\n".encode("cp1252"), "CSV UTF-8"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_bad_sheet_changes_nothing_and_names_its_fault(served, content, cause):
    response = served.upload(content)
    assert (response.status_code, served.node.assets.entered) == (400, {})
    assert cause in response.json()["detail"]


def test_a_sheet_has_a_largest_size(served, monkeypatch):
    monkeypatch.setattr(routes, "MAX_BODY_BYTES", 10)
    assert served.upload(b"tag,name\na,A\n").status_code == 413


def test_ten_thousand_assets_are_stored(site, location):
    rows = "".join(f"t{n},Pump {n},pump,{('free', 'busy')[n % 2]}\n" for n in range(10_000))
    with Served(site, location) as served:
        assert served.upload("tag,name,kind,state\n" + rows).json()["changed"] == 10_000
    with Served(site, location) as served:
        page = served.get("/assets", label="state=busy", limit=2)
    assert (page["total"], page["next"], page["assets"][1]["name"]) == (5000, "t1001", "Pump 1001")
