from crossfix.fusion_server.assets.registry import Asset, Registry


def test_entered_assets_lie_over_the_site_files_names():
    registry = Registry({"a": "Pump 1", "b": "Bed 1"})
    registry.update({"a": Asset(kind="pump"), "b": Asset("Bed one"), "c": Asset(labels={"state": "free"})})
    assert registry.of("a") == Asset("Pump 1", "pump")
    assert registry.names == {"a": "Pump 1", "b": "Bed one"}
    registry.reconfigure({"a": "Pump A", "b": "Bed B"})
    registry.update({"b": Asset(), "c": Asset()})
    assert registry.by_tag == {"a": Asset("Pump A", "pump"), "b": Asset("Bed B")}
    assert registry.of("c") == Asset()


def test_kinds_and_labels_match_in_any_letter_case():
    pump = Asset("P", "Pump", {"state": "Free", "owner": "ICU"})
    assert pump.matches()
    assert pump.matches("pump", {"state": "free"})
    assert not pump.matches("pum")
    assert not pump.matches(None, {"state": "free", "size": "large"})
    assert not Asset().matches("pump")
