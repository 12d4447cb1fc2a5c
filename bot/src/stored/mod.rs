//! How stored forms are declared, and that of a plan. Those of the records are in `records/format.rs`.
//!
//! What a release has stored must open in every later one. So a stored form is a type of its own, and renaming or adding
//! a field in the model stops the build here instead of changing the format. To follow a rename, keep the old spelling
//! with `#[serde(rename)]`. A new field needs a default, or a new format version and a migration.

pub mod plan;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use serde::Serialize;
use serde::de::DeserializeOwned;

/// A type of the model that has a stored form.
pub trait Storable: Sized {
    type Stored: Serialize + DeserializeOwned;

    fn to_stored(&self) -> Self::Stored;

    fn from_stored(stored: Self::Stored) -> Self;
}

/// Declares a stored form that has the same fields or variants as its model, and the conversions between the two.
/// The fields after `without` matter only while the value is fresh, and are not stored.
macro_rules! stored_form {
    ($(#[$meta:meta])* struct $name:ident for $model:ty { $($(#[$field_meta:meta])* $field:ident: $ty:ty,)* } $(without $($left_out:ident),+)?) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        $(#[$meta])*
        pub struct $name { $($(#[$field_meta])* $field: $ty,)* }

        impl Storable for $model {
            type Stored = $name;

            fn to_stored(&self) -> $name {
                $name { $($field: self.$field.to_stored(),)* }
            }

            fn from_stored(stored: $name) -> Self {
                Self { $($field: Storable::from_stored(stored.$field),)* $($($left_out: Default::default(),)+)? }
            }
        }
    };
    ($(#[$meta:meta])* enum $name:ident for $model:ty { $(
        $(#[$variant_meta:meta])* $variant:ident
        $({ $($(#[$field_meta:meta])* $field:ident: $ty:ty),* $(,)? })?
        $(($value:ident: $value_ty:ty))?,
    )* }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(rename_all = "snake_case")]
        $(#[$meta])*
        pub enum $name { $($(#[$variant_meta])* $variant $({ $($(#[$field_meta])* $field: $ty),* })? $(($value_ty))?,)* }

        impl Storable for $model {
            type Stored = $name;

            fn to_stored(&self) -> $name {
                match self {$(
                    Self::$variant $({ $($field),* })? $(($value))? =>
                        $name::$variant $({ $($field: $field.to_stored()),* })? $(($value.to_stored()))?,
                )*}
            }

            fn from_stored(stored: $name) -> Self {
                match stored {$(
                    $name::$variant $({ $($field),* })? $(($value))? =>
                        Self::$variant $({ $($field: Storable::from_stored($field)),* })?
                        $((Storable::from_stored($value)))?,
                )*}
            }
        }
    };
}

/// For a number, or a text that is stored as a person would write it.
macro_rules! stored_as_is {
    ($($ty:ty),* $(,)?) => {$(
        impl Storable for $ty {
            type Stored = Self;

            fn to_stored(&self) -> Self {
                Clone::clone(self)
            }

            fn from_stored(stored: Self) -> Self {
                stored
            }
        }
    )*};
}

pub(crate) use {stored_as_is, stored_form};

stored_as_is!(bool, i64, f64, u32, u64, usize, String, PathBuf, jiff::Timestamp, uuid::Uuid);

impl<T: Storable> Storable for Option<T> {
    type Stored = Option<T::Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.as_ref().map(T::to_stored)
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.map(T::from_stored)
    }
}

impl<T: Storable> Storable for Vec<T> {
    type Stored = Vec<T::Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.iter().map(T::to_stored).collect()
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.into_iter().map(T::from_stored).collect()
    }
}

impl<T: Storable + Ord> Storable for BTreeSet<T> {
    type Stored = Vec<T::Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.iter().map(T::to_stored).collect()
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.into_iter().map(T::from_stored).collect()
    }
}

impl<T: Storable> Storable for BTreeMap<String, T> {
    type Stored = BTreeMap<String, T::Stored>;

    fn to_stored(&self) -> Self::Stored {
        self.iter().map(|(key, value)| (key.clone(), value.to_stored())).collect()
    }

    fn from_stored(stored: Self::Stored) -> Self {
        stored.into_iter().map(|(key, value)| (key, T::from_stored(value))).collect()
    }
}
