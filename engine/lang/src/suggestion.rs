//! A state block that would keep an object, as data. It prints as it would be written in a `.crn` file.

use std::fmt;

use crate::Address;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Suggestion {
    Moved { from: Address, to: Address },
    Removed { from: Address },
    Import { to: Address, id: String },
}

impl Suggestion {
    pub fn moved(from: &Address, to: &Address) -> Self {
        Self::Moved { from: from.clone(), to: to.clone() }
    }

    pub fn removed(from: &Address) -> Self {
        Self::Removed { from: from.clone() }
    }

    pub fn import(to: &Address, id: &str) -> Self {
        Self::Import { to: to.clone(), id: id.to_owned() }
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let written = |address: &Address| format!("{} {}", address.ty, literal(address.name.as_str()));
        match self {
            Self::Moved { from, to } => write!(f, "moved {{ from = {}  to = {} }}", written(from), written(to)),
            Self::Removed { from } => write!(f, "removed {{ from = {} }}", written(from)),
            Self::Import { to, id } => write!(f, "import {{ to = {}  id = {} }}", written(to), literal(id)),
        }
    }
}

fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
}
