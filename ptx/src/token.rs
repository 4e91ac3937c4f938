//! PTX's tokens.

use logos::{FilterResult, Lexer, Logos};

#[derive(Logos, Debug, Clone, Copy, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\f]+")]
#[logos(skip(r"//[^\n]*", allow_greedy = true))]
pub(crate) enum Token {
    #[regex(r"[%$_a-zA-Z][$_a-zA-Z0-9]*")]
    Name,
    /// A directive, modifier or selector: `.reg`, `.L1::no_allocate`, `.2d`, `.x`.
    #[regex(r"\.[$_a-zA-Z0-9]+(::[_a-zA-Z0-9]+)*")]
    Dotted,
    #[regex(r"[0-9]", number)]
    Number,
    #[regex(r#""([^"\\\n]|\\[^\n])*""#)]
    String,
    #[regex(
        r"[-+*/%&|^~!?:;,=@<>(){}\[\]]|<<|>>|<=|>=|==|!=|&&|\|\|",
        priority = 3
    )]
    Punctuation,
    /// The lexer skips block comments, so this also stands for whatever it rejects.
    #[token("/*", block_comment)]
    Invalid,
}

/// Takes the rest of a number. Only in a decimal one can a sign follow an `e`.
fn number(lexer: &mut Lexer<'_, Token>) {
    let rest = lexer.remainder().as_bytes();
    let decimal = !matches!(rest.first(), Some(b'x' | b'X' | b'f' | b'F' | b'd' | b'D'));
    let mut previous = b'0';
    let belongs = |&&byte: &&u8| {
        let after_exponent = decimal && matches!(previous, b'e' | b'E');
        previous = byte;
        byte.is_ascii_alphanumeric() || byte == b'.' || after_exponent && b"+-".contains(&byte)
    };
    let length = rest.iter().take_while(belongs).count();
    lexer.bump(length);
}

fn block_comment(lexer: &mut Lexer<'_, Token>) -> FilterResult<(), ()> {
    match lexer.remainder().find("*/") {
        Some(end) => {
            lexer.bump(end + 2);
            FilterResult::Skip
        }
        None => FilterResult::Error(()),
    }
}
