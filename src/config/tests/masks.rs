//! Which values count as secret, and how they are masked.

use std::borrow::Cow;

use secrecy::SecretString;

use super::*;
use crate::config::Secrets;

#[test]
fn secrets_are_known_from_their_names_even_if_nobody_reads_them() {
    let env = "A_API_KEY_2=hidden-01\nPGPASSWORD=hidden-02\nSLACK_BOT_TOKEN=hidden-03,hidden-04\n\
               DATABASE_URL=postgres://me:hidden-05@db/x\nTOKEN_FILE=shown-001\nSSH_KEY=~/shown-002\nB_KEY=none";
    let file =
        "x: {api_key: hidden-06, Authorization: Bearer hidden-07, key_env: shown-003, max_tokens: 10000000}";
    let secrets = Config::for_test(file, env).secrets();
    for number in 1..=7 {
        assert_eq!(secrets.mask(&format!("<hidden-0{number}>")), "<[masked-secret]>");
    }
    assert!(matches!(secrets.mask("shown-001 ~/shown-002 shown-003 10000000 none"), Cow::Borrowed(_)));
}

#[test]
fn reading_a_secret_masks_it_and_the_value_that_it_beat() {
    let config = Config::for_test("telegram: {login: the-old-one}", "LOGIN=the-new-one");
    let secrets = config.secrets();
    assert!(config.platform("telegram").get::<SecretString>("login", Some("LOGIN")).is_some());
    assert_eq!(secrets.mask("the-old-one the-new-one"), "[masked-secret] [masked-secret]");
}

#[test]
fn no_part_or_common_spelling_of_a_secret_is_left() {
    let secrets = Secrets::default();
    for secret in ["700:AA-token", "abcdefgh", "efghijkl", "line\"one\nline two"] {
        secrets.add(secret);
    }
    let masked = secrets.mask(r#"é/bot700:AA-token/x?t=700%3AAA-token abcdefghijkl "line\"one\nline two""#);
    assert_eq!(masked, r#"é/bot[masked-secret]/x?t=[masked-secret] [masked-secret] "[masked-secret]""#);
    assert!(secrets.holds_mask(&masked) && !secrets.holds_mask("KEY=700:AA-token"));
}

#[test]
fn absorbing_keeps_the_old_secrets() {
    let (running, reloaded) = (Secrets::default(), Secrets::default());
    running.add("the-old-one");
    reloaded.add("the-new-one");
    running.absorb(&reloaded);
    running.absorb(&running.clone());
    assert_eq!(running.mask("the-old-one the-new-one"), "[masked-secret] [masked-secret]");
}

#[test]
fn renewed_tokens_do_not_pile_up_or_push_out_what_is_in_use() {
    let secrets = Secrets::default();
    secrets.add("lasting0key");
    for number in 0..1000 {
        secrets.add_passing("still0in0use");
        secrets.add_passing(&format!("token{number:04}"));
    }
    assert_eq!(secrets.mask("token0000"), "token0000");
    for secret in ["lasting0key", "still0in0use", "token0998", "token0999"] {
        assert_eq!(secrets.mask(secret), "[masked-secret]");
    }
}
