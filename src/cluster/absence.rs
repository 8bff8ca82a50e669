//! Tells a kind that is not installed from one whose CRD has stopped serving it.
//!
//! Discovery answers the same for both, but the second still stores its objects. Only the CRD says.

use super::{Cluster, Error, ErrorKind, Kind, Result};
use crate::plan::{Resource, known};

/// What to make of a kind that is not served, where bookend may not read its CRD.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Absence {
    /// It has no objects. For a caller that then only has less to do.
    Assumed,
    /// That is an error. For a caller that would destroy something because there is no object.
    Proven,
}

impl Cluster {
    /// For a kind that discovery does not have: fails unless it has no objects.
    pub async fn confirm_absence(&self, kind: &Kind, absence: Absence) -> Result<()> {
        let resource = kind.resource();
        if !resource.is_custom() {
            return Ok(());
        }
        let operation = format!("tell whether there are any {resource}");
        match self.definition(&resource).await {
            Ok(true) => {
                let message = "their CRD is there, but does not serve them".into();
                Err(Error { operation, kind: ErrorKind::Hidden, message })
            }
            Ok(false) => Ok(()),
            Err(error) if error.kind == ErrorKind::Forbidden && absence == Absence::Assumed => Ok(()),
            Err(error) if error.kind == ErrorKind::Forbidden => {
                let message =
                    format!("they are not served, and there is no permission to get {} named {resource}", known::CRDS);
                Err(Error { operation, message, ..error })
            }
            Err(error) => Err(error),
        }
    }

    /// Whether `resource` has a CRD that may store objects. One that was never established cannot.
    async fn definition(&self, resource: &Resource) -> Result<bool> {
        let crd = self.get_at(&self.builtin(known::CRDS).await?, None, resource.as_str()).await?;
        Ok(crd.is_some_and(|crd| crd.has_condition("Established")))
    }
}
