use super::{MAX_TEXT, render};

#[track_caller]
fn check(cases: &[(&str, &str)]) {
    for (markdown, expected) in cases {
        assert_eq!(render(markdown), *expected, "{markdown}");
    }
}

#[test]
fn styles_take_discords_markers() {
    check(&[
        ("__bold__ _italic_ ~~gone~~ `code`", "**bold** *italic* ~~gone~~ `code`"),
        ("**a _b_ c**", "**a *b* c**"),
        ("*a **b** c*", "*a **b** c*"),
        ("``a`b``", "`` a`b ``"),
        ("\\```a`b``", "\\`\u{200b}`` a`b ``"),
        ("# One\n#### Four **bold**", "# One\n**Four bold**"),
    ]);
}

#[test]
fn text_stays_text() {
    check(&[
        ("2 * 3, a || b, snake_case, \\_\\_init\\_\\_", "2 \\* 3, a \\|\\| b, snake_case, \\_\\_init\\_\\_"),
        ("\\# not a heading\n-# not small\n-5", "\\# not a heading\n\\-# not small\n-5"),
        ("C:\\Users <b> <@7> :smile_cat:", "C:\\\\Users <b> <@7> :smile_cat:"),
        ("\\[a](https://a.example)", "\\[a](https://a.example)"),
        ("see https://a.example/_x/*y", "see https://a.example/_x/*y"),
        ("https://a.example/```<\\*b\\*", "https://a.example/%60%60%60<\\*b\\*"),
    ]);
}

#[test]
fn links_keep_their_address() {
    check(&[
        ("[the **docs**](https://a.example/x_(y))", "[the **docs**](https://a.example/x_%28y%29)"),
        ("<https://a.example/_x>", "https://a.example/_x"),
        ("[https://a.example](https://b.example)", "https://a.example (https://b.example)"),
        ("[notes](notes.txt)", "notes (notes.txt)"),
    ]);
}

#[test]
fn blocks_keep_their_shape() {
    check(&[
        ("* a\n  * b\n* c\n\n3. d\n   e", "- a\n  - b\n- c\n\n3. d\n   e"),
        ("> a\n>\n> > b\n\nc", "> a\n> \n> b\n\nc"),
        ("1. run\n   ```sh\n   ls *\n   ```", "1. run\n```sh\nls *\n```"),
        ("````\n```\n````", "```\n`\u{200b}``\u{200b}\n```"),
    ]);
}

#[test]
fn a_table_is_aligned_in_monospace() {
    let table = "| Name | Page |\n|---|---|\n| 日本語 | [a](https://a.example) |\n| x | **1** |";
    let grid = "Name   | Page\n-------+----------------------\n日本語 | a (https://a.example)\nx      | 1";
    check(&[(table, &format!("```\n{grid}\n```"))]);
}

#[test]
fn text_that_grows_when_escaped_is_still_split_to_fit() {
    let measure = |markdown: &str| render(markdown).encode_utf16().count();
    let parts = petasos_adapter::split(&"a * 🙂 || ".repeat(900), MAX_TEXT, &measure);
    assert!(parts.iter().all(|part| measure(part) <= MAX_TEXT));
    assert_eq!(parts.iter().map(|part| render(part).matches("\\*").count()).sum::<usize>(), 900);
}
