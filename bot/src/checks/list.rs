//! The checks by name. An ID is promised for good, since settings and acceptances hold it.

use crate::finding::{Finding, Source};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Check {
    OpenIngress,
    PublicAccess,
    AdminAccess,
    ForeignAccount,
    BroadOidcSubject,
    WiderTrust,
    ProtectionOff,
    EncryptionOff,
    BackupsOff,
    ShorterRetention,
    SmallerDatabase,
    InternetFacing,
    WildcardGrant,
    Unencrypted,
    UndoesDrift,
    NotChecked,
}

impl Check {
    pub const ALL: [Self; 16] = [
        Self::OpenIngress,
        Self::PublicAccess,
        Self::AdminAccess,
        Self::ForeignAccount,
        Self::BroadOidcSubject,
        Self::WiderTrust,
        Self::ProtectionOff,
        Self::EncryptionOff,
        Self::BackupsOff,
        Self::ShorterRetention,
        Self::SmallerDatabase,
        Self::InternetFacing,
        Self::WildcardGrant,
        Self::Unencrypted,
        Self::UndoesDrift,
        Self::NotChecked,
    ];

    /// `None` for a policy's finding, whatever its ID.
    pub fn of(finding: &Finding) -> Option<Self> {
        Self::named(&finding.id.0).filter(|_| finding.source == Source::BuiltIn)
    }

    pub fn named(id: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|check| check.id() == id)
    }

    pub fn id(self) -> &'static str {
        self.words().0
    }

    /// What a comment calls it.
    pub fn title(self) -> &'static str {
        self.words().1
    }

    /// It is a caution even at `warn`. The others are often meant, and a caution for each would teach people to skip them.
    pub fn can_hurt(self) -> bool {
        !matches!(
            self,
            Self::InternetFacing | Self::WildcardGrant | Self::Unencrypted | Self::UndoesDrift | Self::NotChecked
        )
    }

    fn words(self) -> (&'static str, &'static str) {
        match self {
            Self::OpenIngress => ("open-ingress", "Opens to the world"),
            Self::PublicAccess => ("public-access", "Makes public"),
            Self::AdminAccess => ("admin-access", "Grants administrator access"),
            Self::ForeignAccount => ("foreign-account", "Lets in another account"),
            Self::BroadOidcSubject => ("broad-oidc-subject", "Trusts too many OIDC subjects"),
            Self::WiderTrust => ("wider-trust", "Widens trust"),
            Self::ProtectionOff => ("protection-off", "Turns protection off"),
            Self::EncryptionOff => ("encryption-off", "Turns encryption off"),
            Self::BackupsOff => ("backups-off", "Turns backups off"),
            Self::ShorterRetention => ("shorter-retention", "Keeps less history"),
            Self::SmallerDatabase => ("smaller-database", "Makes a database smaller"),
            Self::InternetFacing => ("internet-facing", "Faces the internet"),
            Self::WildcardGrant => ("wildcard-grant", "Grants by wildcard"),
            Self::Unencrypted => ("unencrypted", "Not encrypted"),
            Self::UndoesDrift => ("undoes-drift", "Undoes drift"),
            Self::NotChecked => ("not-checked", "Cannot be checked"),
        }
    }
}
