//! Links the program so that little of it becomes resident.

use std::env::var;
use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{fs, io};

/// The first that can load packed relocations.
const OLDEST_GLIBC: (u32, u32) = (2, 36);

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // The loader reads the relocations in full at each start, and they then stay resident.
    if var("HOST") == var("TARGET") && glibc() >= Some(OLDEST_GLIBC) {
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
    }
    if is("PROFILE", "release") && is("CARGO_CFG_TARGET_OS", "linux") && !linker_is_chosen() {
        gather_hot_code()?;
    }
    Ok(())
}

fn is(variable: &str, value: &str) -> bool {
    var(variable).is_ok_and(|set| set == value)
}

fn glibc() -> Option<(u32, u32)> {
    let output =
        String::from_utf8(Command::new("getconf").arg("GNU_LIBC_VERSION").output().ok()?.stdout).ok()?;
    let mut numbers = output.trim().strip_prefix("glibc ")?.split('.').map(str::parse);
    Some((numbers.next()?.ok()?, numbers.next()?.ok()?))
}

/// The default linkers read the script below; mold and gold do not.
fn linker_is_chosen() -> bool {
    var("RUSTC_LINKER").is_ok()
        || var("CARGO_ENCODED_RUSTFLAGS")
            .is_ok_and(|flags| flags.contains("fuse-ld") || flags.contains("ld-path"))
}

/// The kernel maps code in large pieces, so what every gateway runs should lie together.
fn gather_hot_code() -> io::Result<()> {
    println!("cargo::rerun-if-changed=benches/hot_code.txt");
    let mut sections = String::new();
    for start in fs::read_to_string("benches/hot_code.txt")?.lines().filter(|line| !line.starts_with('#')) {
        writeln!(sections, ".text.{start}* .text.unlikely.{start}*").map_err(io::Error::other)?;
    }
    let script = Path::new(&var("OUT_DIR").map_err(io::Error::other)?).join("hot_code.ld");
    fs::write(&script, format!("SECTIONS {{ .text.hot : {{ *(\n{sections}) }} }} INSERT BEFORE .text;\n"))?;
    println!("cargo::rustc-link-arg-bins=-T{}", script.display());
    Ok(())
}
