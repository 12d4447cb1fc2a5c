//! Why a stack could not be planned or applied, as both a review and a pending apply hold it.

use carina_core::backend::StateLocation;
use carina_lang::{Colour, Diagnostics, Location, Severity};

use crate::repo::StackPath;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Problem {
    /// `text` has the place, the source line and the way out.
    Error {
        /// That of the diagnostic, if it was one.
        code: Option<String>,
        message: String,
        help: Option<String>,
        text: String,
        location: Option<Location>,
    },
    SharedState {
        with: StackPath,
    },
    NotMigrated {
        from: StateLocation,
    },
    NoLongerAStack,
}

impl Problem {
    pub fn location(&self) -> Option<&Location> {
        match self {
            Self::Error { location, .. } => location.as_ref(),
            _ => None,
        }
    }

    pub fn from_diagnostics(diagnostics: &Diagnostics) -> Vec<Self> {
        let errors = diagnostics.0.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
        errors
            .map(|error| Self::Error {
                code: Some(error.code.0.to_owned()),
                message: error.message.clone(),
                help: error.help.clone(),
                text: error.render(Colour::Plain),
                location: error.span.as_ref().map(carina_lang::Span::location),
            })
            .collect()
    }

    pub fn from_engine(error: carina_core::Error) -> Vec<Self> {
        match error {
            carina_core::Error::Config(diagnostics) => Self::from_diagnostics(&diagnostics),
            other => vec![Self::plain(&other.into())],
        }
    }

    pub fn plain(error: &anyhow::Error) -> Self {
        let message = format!("{error:#}");
        Self::Error { text: format!("error: {message}"), code: None, message, help: None, location: None }
    }
}
