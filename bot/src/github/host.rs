//! Where a GitHub is: github.com, a data residency domain or an Enterprise Server.

use anyhow::ensure;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Host {
    /// Where the pages are, and where git fetches.
    pub url: String,
    pub api_url: String,
}

impl Host {
    /// Either follows from the other, so that a token for one server is never sent to another by default.
    pub fn new(url: Option<String>, api_url: Option<String>) -> anyhow::Result<Self> {
        let (url, api_url) = match (checked(url)?, checked(api_url)?) {
            (Some(url), Some(api_url)) => (url, api_url),
            (None, Some(api_url)) => (pages_of(&api_url), api_url),
            (url, None) => {
                let url = url.unwrap_or_else(|| "https://github.com".to_owned());
                let api_url = api_of(&url);
                (url, api_url)
            }
        };
        Ok(Self { url, api_url })
    }
}

fn checked(url: Option<String>) -> anyhow::Result<Option<String>> {
    let Some(url) = url.as_deref().map(|url| url.trim().trim_end_matches('/')).filter(|url| !url.is_empty()) else {
        return Ok(None);
    };
    ensure!(!url.contains('@'), "GitHub's URL must hold no user name or password");
    let is_web = |uri: http::Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.query().is_none();
    ensure!(url.parse().is_ok_and(is_web), "{url:?} is not a URL for GitHub, such as \"https://github.example.com\"");
    Ok(Some(url.to_owned()))
}

fn api_of(url: &str) -> String {
    match url.strip_prefix("https://") {
        Some(host) if host == "github.com" || host.ends_with(".ghe.com") => format!("https://api.{host}"),
        _ => format!("{url}/api/v3"),
    }
}

fn pages_of(api_url: &str) -> String {
    api_url.strip_suffix("/api/v3").map_or_else(|| api_url.replacen("://api.", "://", 1), str::to_owned)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn either_url_gives_the_other() {
        for (url, api_url) in [
            ("https://github.com", "https://api.github.com"),
            ("https://acme.ghe.com", "https://api.acme.ghe.com"),
            ("https://git.acme.test", "https://git.acme.test/api/v3"),
        ] {
            let host = Host { url: url.to_owned(), api_url: api_url.to_owned() };
            assert_eq!(Host::new(Some(format!("{url}/")), None).unwrap(), host);
            assert_eq!(Host::new(None, Some(api_url.to_owned())).unwrap(), host);
        }
    }
}
