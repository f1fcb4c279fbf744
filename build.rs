//! Packs the relocations, which the loader reads in full at each start and which then stay resident.
//! Also lists the dashboard's files.

use std::env::var;
use std::path::Path;
use std::process::Command;

/// The first that can load them.
const OLDEST_GLIBC: (u32, u32) = (2, 36);

const ASSETS: &str = "src/serve/dashboard/assets";
const TYPES: [(&str, &str); 4] =
    [(".html", "text/html"), (".css", "text/css"), (".js", "text/javascript"), (".svg", "image/svg+xml")];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    if var("HOST") == var("TARGET") && glibc() >= Some(OLDEST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    println!("cargo::rerun-if-changed=src/serve/dashboard");
    Ok(std::fs::write(Path::new(&var("OUT_DIR")?).join("assets.rs"), format!("&[{}]", assets().concat()))?)
}

fn assets() -> Vec<String> {
    let entries = Path::new(ASSETS).read_dir().into_iter().flatten().flatten();
    let rows = entries.filter_map(|entry| {
        let name = entry.file_name().into_string().ok().filter(|name| !name.starts_with('.'))?;
        let (_, kind) = TYPES.iter().find(|(end, _)| name.ends_with(end))?;
        let path = format!("/{ASSETS}/{name}");
        Some(format!(
            "({name:?}, {kind:?}, include_str!(concat!(env!(\"CARGO_MANIFEST_DIR\"), {path:?}))),\n"
        ))
    });
    let mut rows: Vec<String> = rows.collect();
    rows.sort();
    rows
}

fn glibc() -> Option<(u32, u32)> {
    let output =
        String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = output.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}
