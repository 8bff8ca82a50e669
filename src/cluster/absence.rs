//! Tells a kind that is not installed from one whose CRD has stopped serving it.
//!
//! Discovery answers the same for both, but the second still stores its objects. Only the CRD says.

use super::{Absence, Cluster, Error, ErrorKind, Kind, Result};
use crate::plan::{Resource, known};

impl Cluster {
    /// For a kind that discovery does not have: fails unless it has no objects.
    pub async fn confirm_absence(&self, kind: &Kind, absence: Absence) -> Result<()> {
        let resource = kind.resource();
        if !resource.is_custom() {
            return Ok(());
        }
        let operation = format!("tell whether there are any {resource}");
        match self.definition(&resource).await {
            Ok(true) => Err(Error::new(ErrorKind::Hidden, operation, "their CRD is there, but does not serve them")),
            Ok(false) => Ok(()),
            Err(error) if error.kind == ErrorKind::Forbidden && absence == Absence::Assumed => Ok(()),
            Err(error) if error.kind == ErrorKind::Forbidden => {
                let message =
                    format!("they are not served, and there is no permission to get {} named {resource}", known::CRDS);
                Err(Error::new(ErrorKind::Forbidden, operation, message).caused_by(error))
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
