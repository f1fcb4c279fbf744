//! The getters.

use std::path::PathBuf;
use std::time::Duration;

use petasos_adapter::Settings;
use serde_json::json;
use url::Url;

use super::*;
use crate::config::Setting;
use crate::domain::Zone;

fn read<T: Setting>(written: &str) -> Option<T> {
    Config::for_test(&format!("key: {written}"), "").get("key")
}

#[test]
fn false_and_off_disable_however_they_are_written() {
    for written in ["false", "\"false\"", "False", "off", "'OFF'", "no", "0"] {
        assert_eq!(read(written), Some(false), "{written}");
        assert_eq!(Config::for_test(&format!("key: {written}"), "").choice("key"), Some(Progress::Off));
    }
    assert_eq!(Config::for_test("key: ' All_Tools '", "").choice("key"), Some(Progress::AllTools));
}

#[test]
fn text_is_kept_as_written() {
    for written in ["+15550100", "0123", "1.10", "no", "12:30", "123456789012345678901234"] {
        assert_eq!(read::<String>(written).unwrap(), written);
    }
    for unset in ["", "~", "null", "''"] {
        assert_eq!(read::<String>(unset), None);
    }
}

#[test]
fn each_type_reads_its_usual_spellings() {
    assert_eq!(["'128000'", "128_000", "128000.0"].map(read), [Some(128_000_u64); 3]);
    assert_eq!(read("-100"), Some(-100_i64));
    assert_eq!(read("'0.5'"), Some(0.5));
    assert_eq!(read("0.25"), Some(Duration::from_millis(250)));
    assert_eq!(read("europe/berlin"), Some(Zone::named("Europe/Berlin")));
    assert_eq!(read("~/garden"), std::env::home_dir().map(|home| home.join("garden")));
    assert_eq!(read("~garden"), Some(PathBuf::from("~garden")));
    for written in ["[1, '-2']", "1, -2,", "'[1, -2]'", r#"'["1","-2"]'"#] {
        assert_eq!(read::<Vec<String>>(written).unwrap(), ["1", "-2"], "{written}");
    }
    assert_eq!(read::<Vec<String>>("['a,b', '']").unwrap(), ["a,b", ""]);
    assert_eq!(read::<Vec<String>>("[]"), Some(Vec::new()));
    let written = "{a: 1, b: '1', c: [off, 0.5, ~, 007, !!str 2]}";
    assert_eq!(read(written), Some(json!({"a": 1, "b": "1", "c": [false, 0.5, null, "007", "2"]})));
}

#[test]
fn bad_values_read_as_unset_and_are_reported_together() {
    let file = "a: 1.000\nb: 30m\nc: localhost:80/v1\nd: Europe/Berlim\ne: 24\nf: loud\ng: [1]\nh: 5\ni: 1e300\nj: nan";
    let config = Config::for_test(file, "\nPORT=70000");
    assert_eq!(config.get::<u32>("a"), None);
    assert_eq!(["b", "i"].map(|key| config.get::<Duration>(key)), [None; 2]);
    assert_eq!(config.get::<Url>("c"), None);
    assert_eq!(config.get::<Zone>("d"), None);
    assert_eq!(config.bounded("e", 0..=23), None);
    assert_eq!(config.choice::<Progress>("f"), None);
    assert_eq!(["g", "h.enabled"].map(|key| config.get::<bool>(key)), [None; 2]);
    assert_eq!(config.get::<f64>("j"), None);
    assert_eq!(config.var::<u16>("PORT"), None);
    assert_eq!(
        errors(&config),
        [
            ".env:2: PORT: must be a whole number from 0 to 65535",
            "config.yaml:1: a: must be a whole number from 0 to 4294967295",
            "config.yaml:2: b: must be a number of seconds without a unit, from 0 to ten years",
            "config.yaml:3: c: must be a full URL, such as https://example.com/v1",
            "config.yaml:4: d: must be an IANA time zone, such as Europe/Berlin",
            "config.yaml:5: e: must be a whole number from 0 to 23",
            "config.yaml:6: f: must be one of: off, new, all_tools",
            "config.yaml:7: g: must be a single value",
            "config.yaml:8: h: must be a section of `key: value` lines",
            "config.yaml:9: i: must be a number of seconds without a unit, from 0 to ten years",
            "config.yaml:10: j: must be a number, such as 0.5",
        ]
    );
}

#[test]
fn a_key_may_be_read_in_two_shapes() {
    for file in ["model: small", "model: {name: small}", "model: {name: large, default: small}"] {
        let config = Config::for_test(file, "");
        assert_eq!(config.first::<String>(&["model.default", "model.name", "model"]).unwrap(), "small");
        assert_eq!(config.get::<Url>("model.base_url"), None);
        assert_eq!(warnings(&config), [""; 0]);
    }
}

#[test]
fn maps_and_lists_can_be_walked() {
    let file =
        "servers:\n  z.one: {url: a}\n  two: {url: b}\nspares:\n  - url: c\n  - urll: d\nspare: {url: e}";
    let config = Config::for_test(file, "");
    let servers = config.node("servers").entries();
    assert_eq!(
        config.node("servers").entries().into_iter().map(|(name, _)| name).collect::<Vec<_>>(),
        ["z.one", "two"]
    );
    let nodes = servers.into_iter().map(|(_, node)| node);
    let nodes = nodes.chain(config.node("spares").items()).chain(config.node("spare").items());
    assert_eq!(nodes.filter_map(|node| node.get::<String>("url")).collect::<String>(), "abce");
    assert_eq!(warnings(&config), ["config.yaml:6: spares[1].urll: unknown key; did you mean `url`?"]);
}

#[test]
fn the_top_level_beats_gateway_key_by_key() {
    let file =
        "gateway:\n  session_reset: {mode: idle, at_hour: 5}\n  agent: {a: 1}\nsession_reset: {mode: daily}";
    let config = Config::for_test(file, "");
    assert_eq!(["session_reset.mode", "session_reset.at_hour"].map(|key| text(&config, key)), ["daily", "5"]);
    assert_eq!(config.get::<u32>("agent.a"), None);
    assert_eq!(
        warnings(&config),
        ["config.yaml:3: gateway.agent: unknown key here; move it to the top level"]
    );
}

#[test]
fn a_platform_reads_all_its_places_in_order() {
    let file = "platforms:\n  telegram:\n    a: own\n    b: own\n    extra: {b: extra, c: extra}\n\
                telegram: {c: top, d: top}\ngateway:\n  platforms:\n    telegram: {d: gateway, e: gateway}";
    let config = Config::for_test(file, "A=variable");
    let telegram = config.platform("telegram");
    let found = ["a", "b", "c", "d", "e"].map(|key| telegram.text(key, Some(&key.to_uppercase())).unwrap());
    assert_eq!(found, ["variable", "own", "extra", "top", "gateway"]);
    assert_eq!(warnings(&config), [""; 0]);

    for (key, variable) in [("a", "A"), ("d", "D"), ("z", "Z")] {
        telegram.reject(key, Some(variable), "fix it");
    }
    assert_eq!(
        errors(&config),
        [".env: Z: fix it", ".env:1: A: fix it", "config.yaml:6: telegram.d: fix it"]
    );
}
