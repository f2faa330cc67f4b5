//! Splits PTX into tokens. No token spans lines.

/// Directives that do not affect execution. Each extends to the end of its line.
const IGNORED_DIRECTIVES: [&str; 5] = [".version", ".address_size", ".file", ".loc", ".pragma"];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Token<'a> {
    /// An identifier, a directive, an opcode or a number.
    Word(&'a str),
    Punctuation(char),
    /// A `.target` line. The value is whether it names one of `sm_10` to `sm_13`.
    Target(bool),
}

pub struct LocatedToken<'a> {
    pub token: Token<'a>,
    /// Counted from 1.
    pub line: usize,
}

/// Returns the tokens of `ptx`, or a message that starts with the number of the line with an invalid character.
pub fn tokenise(ptx: &str) -> Result<Vec<LocatedToken<'_>>, String> {
    let mut tokens = Vec::new();
    for (text, line) in ptx.lines().zip(1..) {
        let mut rest = text.split_once("//").map_or(text, |(code, _comment)| code).trim_start();
        while let Some(first) = rest.chars().next() {
            let word_len = rest.find(|c: char| !c.is_ascii_alphanumeric() && !"_$%.".contains(c)).unwrap_or(rest.len());
            let (token, len) = match &rest[..word_len] {
                "" if "-+,;:=@!|<>(){}[]".contains(first) => (Token::Punctuation(first), 1),
                "" => return Err(format!("line {line}: invalid token {:?}", first.to_string())),
                ".target" => (Token::Target(names_sm_1x(rest)), rest.len()),
                word if IGNORED_DIRECTIVES.contains(&word) => break,
                word => (Token::Word(word), word_len),
            };
            tokens.push(LocatedToken { token, line });
            rest = rest[len..].trim_start();
        }
    }
    Ok(tokens)
}

fn names_sm_1x(target_line: &str) -> bool {
    target_line.split([' ', '\t', ',']).any(|word| matches!(word, "sm_10" | "sm_11" | "sm_12" | "sm_13"))
}
