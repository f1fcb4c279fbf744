//! The fuzz target for WhatsApp's markup.

#[path = "../../../fuzz/markdown.rs"]
mod markdown;

use crate::outbound::{length, render};

#[test]
fn whatsapp() {
    markdown::run(|part| length(&render(part)), render);
}
