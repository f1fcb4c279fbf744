use super::*;

#[track_caller]
fn check(markdown: &str, html: &str) {
    assert_eq!(render(markdown).html, html);
}

#[test]
fn text_is_escaped_and_raw_html_stays_text() {
    check("**Ann <ann@example.org>** & a_b_c", "<b>Ann &lt;ann@example.org&gt;</b> &amp; a_b_c");
    check("<a href=\"x\">hi</a>", "&lt;a href=\"x\"&gt;hi&lt;/a&gt;");
    check("```\"><b>\n1 < 2\n```", "<pre>1 &lt; 2</pre>");
    check("[a](<https://a.example/?q=\"1\"&b>)", "<a href=\"https://a.example/?q=%221%22&amp;b\">a</a>");
}

#[test]
fn tags_nest_as_telegram_allows() {
    check("**a *b* `c` ~~d~~**", "<b>a <i>b</i> </b><code>c</code><b> <s>d</s></b>");
    check("[`a`](https://a.example)", "<a href=\"https://a.example\">a</a>");
    check("> a\n> > b\n\n> c", "<blockquote>a\nb</blockquote>\n\n<blockquote>c</blockquote>");
    check(
        "```c++\na\n```\n```c++\nb\n```",
        "<pre><code class=\"language-c++\">a</code></pre>\n<pre><code class=\"language-c++\">b</code></pre>",
    );
}

#[test]
fn blocks_keep_their_shape() {
    check(
        "# Plan\n\nFirst:\n1. a\n   - b\n     more\n2. c",
        "<b>Plan</b>\n\nFirst:\n1. a\n   • b\nmore\n2. c",
    );
    check("42.", "42.");
}

#[test]
fn only_web_addresses_become_links() {
    check("[a](tg://user?id=1) [b](http://localhost:80/)", "a (tg://user?id=1) b (http://localhost:80/)");
    assert_eq!(
        render("[a](https://a.example) <https://b.example>").plain,
        "a (https://a.example) https://b.example"
    );
}

#[test]
fn file_names_do_not_become_links() {
    check(
        "Run setup.sh, see src/my_lib.rs:12.",
        "Run <code>setup.sh</code>, see <code>src/my_lib.rs:12</code>.",
    );
    check("运行setup.sh吧", "运行<code>setup.sh</code>吧");
    for address in
        ["https://a.example/x.sh", "a.example/x.sh", "www.a.pl", "ann@a.pl", "docs.rs/url", "a.com"]
    {
        check(address, address);
    }
}

#[test]
fn a_narrow_table_is_aligned_and_a_wide_one_is_listed() {
    check(
        "| Name | N |\n|-|-|\n| 你好吗 | 1 |\n| a | 22 |",
        "<pre>Name   | N\n-------+---\n你好吗 | 1\na      | 22</pre>",
    );
    let long = "x".repeat(50);
    check(
        &format!("| Name | Note | Idle |\n|-|-|-|\n| a | {long} |\n| b | |"),
        &format!("<b>Idle</b>\n<b>Name: a</b>\nNote: {long}\n\n<b>Name: b</b>"),
    );
    check("| Page |\n|-|\n| [a](https://a.example) |", "<b>Page: <a href=\"https://a.example\">a</a></b>");
}

#[test]
fn length_counts_utf16_units_and_respects_the_limit_on_formatting() {
    assert_eq!(render("**😀** &lt;").length(), 4);
    assert_eq!(render(&"*a* ".repeat(100)).length(), 199);
    assert!(render(&"*a* ".repeat(101)).length() > MAX_TEXT);
}
