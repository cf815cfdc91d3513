//! URLs, as Go reads them.

/// An absolute URL or an absolute path, as written. The `url` crate would normalise host, port and path.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Url {
    pub scheme: String,
    pub host: String,
    pub path: String,
    pub query: String,
}

impl Url {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let whole =
            text.split('#').next().filter(|_| !text.contains(|letter: char| letter.is_ascii_control()))?;
        let (rest, query) = whole.split_once('?').unwrap_or((whole, ""));
        let mut url = Self { query: query.into(), ..Self::default() };
        if rest.starts_with('/') {
            url.path = rest.into();
        } else {
            let (scheme, rest) = rest.split_once(':')?;
            let in_scheme = |letter: char| letter.is_ascii_alphanumeric() || "+-.".contains(letter);
            if !scheme.starts_with(|first: char| first.is_ascii_alphabetic())
                || !scheme.chars().all(in_scheme)
            {
                return None;
            }
            url.scheme = scheme.to_ascii_lowercase();
            if let Some(rest) = rest.strip_prefix("//") {
                let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
                if authority.contains([' ', '\\', '^', '`', '{', '|', '}']) {
                    return None;
                }
                url.host = authority.rsplit('@').next()?.into();
                url.path = path.into();
            } else if rest.starts_with('/') {
                url.path = rest.into();
            }
        }
        let is_escape = |after: &str| after.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
        let valid = url.name_and_port().1.bytes().all(|byte| byte.is_ascii_digit())
            && url.host.starts_with('[') == url.host.contains(']')
            && url.path.split('%').skip(1).all(is_escape);
        valid.then_some(url)
    }

    pub(crate) fn name_and_port(&self) -> (&str, &str) {
        let (name, port) =
            self.host.rsplit_once(':').filter(|_| !self.host.ends_with(']')).unwrap_or((&self.host, ""));
        (name.trim_start_matches('[').trim_end_matches(']'), port)
    }
}
