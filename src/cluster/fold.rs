//! Reads all that a query covers, which for `*.GROUP` is several kinds.

use super::{Absence, Cluster, ErrorKind, Kind, Object, Query, Result};
use crate::plan::{Resource, known};

impl Cluster {
    /// Folds every match into a value. It starts over if a list expires between two pages.
    pub async fn fold<T: Default>(&self, query: &Query, mut visit: impl FnMut(&mut T, Object)) -> Result<T> {
        'over: loop {
            let mut folded = T::default();
            for query in self.expand(query).await? {
                match self.list(&query).await?.visit(|object| visit(&mut folded, object)).await {
                    Err(error) if error.kind == ErrorKind::Expired => continue 'over,
                    outcome => outcome?,
                }
            }
            return Ok(folded);
        }
    }

    /// Every match, for where there are known to be few.
    pub async fn collect(&self, query: &Query) -> Result<Vec<Object>> {
        self.fold(query, Vec::push).await
    }

    /// One query for each kind that `query` stands for now. That is itself, unless it is of a whole group.
    pub async fn expand(&self, query: &Query) -> Result<Vec<Query>> {
        let group = query.kind.resource();
        if !group.is_whole_group() {
            return Ok(vec![query.clone()]);
        }
        let apis = self.apis_of(&query.kind).await?;
        if query.absence == Absence::Proven {
            self.confirm_all_served(&group, apis.iter().map(|api| &api.resource).collect()).await?;
        }
        let fitting = apis.iter().filter(|api| api.offers("list") && query.check_scope(api).is_ok());
        Ok(fitting.map(|api| Query { kind: Kind::Resource(api.resource.clone()), ..query.clone() }).collect())
    }

    /// Fails if a CRD of `group` may store objects that it does not serve.
    async fn confirm_all_served(&self, group: &Resource, served: Vec<&Resource>) -> Result<()> {
        let definitions = Query::all(Kind::known(known::CRDS), None);
        let mut unserved = Vec::new();
        let mut listing = match self.list(&definitions).await {
            Err(error) if error.kind == ErrorKind::Forbidden && !served.is_empty() => return Ok(()),
            listing => listing?,
        };
        while let Some(crd) = listing.next().await? {
            unserved.extend(Some(Resource::known(crd.name())).filter(|it| group.covers(it) && !served.contains(&it)));
        }
        for resource in unserved {
            self.confirm_absence(&Kind::Resource(resource), Absence::Proven).await?;
        }
        Ok(())
    }
}
