//! Why a draft only proposes to delete an object.

/// What is missing for proof that the operator made it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Doubt {
    NoTie,
    NoSnapshot,
    NotNew,
    RightsUnknown,
    NoAuthor,
    OtherAuthor,
}

/// Why it is not deleted, whoever made it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Objection {
    Unselectable,
    MayServeUsersObject,
    MayHoldStateOfUsersObject,
    MayHoldState,
    InUsersNamespace,
    KindMayHoldData,
    NeededAfterDelete,
    NameUnknown,
}
