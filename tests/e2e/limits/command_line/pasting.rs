//! What can be pasted into the terminal chat.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::PermissionsExt;

use crate::harness::{Reply, Terminal, Words, World};
use crate::limits::{MIB, letters};

async fn open(world: &World) -> Terminal {
    world.model.otherwise(|_| Reply::say("Read."));
    let mut terminal = world.daemon.in_terminal(&[]);
    terminal.shows("/help lists").await;
    terminal
}

fn paste(terminal: &mut Terminal, size: usize) {
    terminal.presses(&format!("\x1b[200~{}\x1b[201~", letters(size)));
}

#[tokio::test]
async fn an_entry_of_the_history() {
    for (size, is_kept) in [(8192, true), (8193, false)] {
        let world = World::stopped().await;
        let mut terminal = open(&world).await;
        paste(&mut terminal, size);
        terminal.presses("\r");
        terminal.shows("Read.").await;
        assert_eq!(world.model.last_request().said(), [letters(size)]);
        assert_eq!(world.home.path("chat_history").exists(), is_kept);
    }
}

#[tokio::test]
#[ignore = "types 2 MiB"]
async fn a_paste() {
    let world = World::stopped().await;
    let mut terminal = open(&world).await;
    paste(&mut terminal, MIB + 1);
    terminal.shows("longer than 1 MiB").await;
    paste(&mut terminal, MIB);
    terminal.presses("\r");
    terminal.shows("Read.").await;
    assert_eq!(world.model.last_request().said().concat().matches('q').count(), MIB);
}

#[tokio::test]
#[ignore = "needs 20 MiB to pass a pipe in 3 s"]
async fn an_image_on_the_clipboard() {
    let mut world = World::stopped().await;
    // The only clipboard in reach is the test's own.
    let (program, image) = (world.home.path("bin/pngpaste"), world.home.path("image"));
    world.home.write("bin/pngpaste", format!("#!/bin/sh\nexec /bin/cat '{}'\n", image.display()));
    fs::set_permissions(&program, Permissions::from_mode(0o755)).unwrap();
    world.daemon.env.insert("PATH", world.home.path("bin").into());
    world.home.write("image", b"\x89PNG\r\n\x1a\n");
    let mut terminal = open(&world).await;

    for (size, answer) in [(20 * MIB + 1, "more than 20 MiB"), (20 * MIB, "goes with your next message")] {
        File::options().write(true).open(&image).unwrap().set_len(size as u64).unwrap();
        terminal.presses("/paste\r");
        terminal.shows(answer).await;
    }
    terminal.presses("Look\r");
    terminal.shows("Read.").await;
    world.model.last_request().has("clipboard.png");
}
