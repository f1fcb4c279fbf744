//! The source keeps its layers: imports point down, and SQL stays in the store.

use std::fs;
use std::path::{Path, PathBuf};

/// From top to bottom.
const LAYERS: &[&str] = &[
    "embed",
    "cli",
    "serve",
    "gateway",
    "cron",
    "conversation",
    "agent",
    "tools",
    "knowledge",
    "sandbox",
    "model",
    "store",
    "config",
    "domain",
    // Only in tests.
    "fuzz",
];
const SQL: &[&str] = &["rusqlite", "SELECT ", "INSERT INTO ", "DELETE FROM ", "CREATE TABLE ", "PRAGMA "];

/// Each file's path below `src`, and its code without comment lines.
fn sources() -> Vec<(PathBuf, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let (mut paths, mut sources) = (vec![root.clone()], Vec::new());
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.lines().filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>();
            sources.push((path.strip_prefix(&root).unwrap().to_owned(), code.join("\n")));
        }
    }
    sources
}

/// The names that `code` takes from the crate's root, by `crate::` or by climbing there.
fn root_names<'a>(file: &Path, code: &'a str) -> Vec<&'a str> {
    let depth = file.components().count() - usize::from(file.ends_with("mod.rs"));
    // In an inline test module, `super` is only the file itself.
    let outside_tests = code.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let climb = "super::".repeat(depth);
    let paths = code.split("crate::").skip(1).chain(outside_tests.split(&climb).skip(1));
    paths.flat_map(first_names).collect()
}

/// `a` of `a::b`, and `a` and `c` of `{a::b, c::{d, e}}`.
fn first_names(path: &str) -> Vec<&str> {
    let (mut starts, mut depth) = (vec![0], 0);
    for (at, sign) in path.char_indices() {
        depth += i32::from(sign == '{') - i32::from(sign == '}');
        match (depth, sign) {
            (..=0, _) => break,
            (1, '{' | ',') => starts.push(at + 1),
            _ => {}
        }
    }
    let names = starts.into_iter().filter_map(|at| {
        path[at..].trim_start().split(|sign: char| !sign.is_alphanumeric() && sign != '_').next()
    });
    names.filter(|name| !name.is_empty()).collect()
}

fn upward_imports(file: &Path, code: &str) -> Vec<String> {
    let rank = |name: &str| LAYERS.iter().position(|layer| *layer == name);
    let layer = file.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
    let Some(own) = rank(layer) else {
        assert_eq!(file.components().count(), 1, "{layer} has no place in the layout");
        // The files beside `lib.rs` are wiring, and may use every layer.
        return Vec::new();
    };
    // Only the command line, which starts everything, may use the wiring.
    let upward = root_names(file, code).into_iter().filter(|name| rank(name).unwrap_or(0) < own);
    upward.map(|name| format!("{} uses {name}", file.display())).collect()
}

#[test]
fn imports_point_down() {
    let upward: Vec<String> = sources().iter().flat_map(|(file, code)| upward_imports(file, code)).collect();
    assert!(upward.is_empty(), "{upward:#?}");
}

#[test]
fn an_upward_import_is_found_however_it_is_written() {
    let code = "use crate::{domain::{cli, Role},\n agent::Turn};\nuse super::super::tools;\ncrate::config::load(crate::App)";
    let found = upward_imports(Path::new("store/inbox.rs"), code);
    assert_eq!(found, ["agent", "App", "tools"].map(|name| format!("store/inbox.rs uses {name}")));
}

#[test]
fn sql_stays_in_the_store() {
    for (file, code) in sources().iter().filter(|(file, _)| !file.starts_with("store")) {
        assert_eq!(SQL.iter().find(|word| code.contains(**word)), None, "in {}", file.display());
    }
}
