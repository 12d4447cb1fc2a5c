//! What is stored about a stack.

#[derive(Clone, Debug)]
pub struct LockInfo {
    pub id: String,
    pub who: String,
}

impl std::fmt::Display for LockInfo {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.who)
    }
}
