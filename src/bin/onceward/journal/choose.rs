//! The arguments that choose operations.

use anyhow::ensure;
use onceward::{Admin, Filter, OperationInfo, OperationState, Url};

use crate::args::UsageError;

/// Names live within an origin and a scope, so one name may be several operations.
#[derive(Debug, clap::Args)]
pub struct Within {
    /// Only operations sent to this origin, such as `https://api.stripe.com`
    #[arg(long, value_name = "URL", value_parser = origin)]
    pub origin: Option<String>,

    /// Only operations of this scope; '' for those that have none
    #[arg(long, value_name = "ID")]
    pub scope: Option<String>,
}

impl Within {
    /// At least one operation.
    pub async fn find(&self, admin: &Admin, name: &str) -> anyhow::Result<Vec<OperationInfo>> {
        let mut found = admin.find(name).await?;
        let hint = match found.is_empty() && admin.lacks_outbox().await? {
            true => "; if it is queued, give --outbox",
            false => "",
        };
        ensure!(!found.is_empty(), "no operation has the name or key \"{name}\"{hint}");
        found.retain(|it| {
            self.origin.as_ref().is_none_or(|only| only == it.origin())
                && self.scope.as_ref().is_none_or(|only| only == it.scope().unwrap_or_default())
        });
        ensure!(!found.is_empty(), "\"{name}\" is at another origin or in another scope");
        Ok(found)
    }

    /// For a change, which never guesses between namesakes. It gives one operation, but that once
    /// for each time that it is queued.
    pub async fn find_one(&self, admin: &Admin, name: &str) -> anyhow::Result<Vec<OperationInfo>> {
        let found = self.find(admin, name).await?;
        let ids = found.iter().map(|it| (it.origin(), it.scope(), it.name()));
        let count = ids.collect::<std::collections::BTreeSet<_>>().len();
        ensure!(
            count == 1,
            UsageError::new(format_args!(
                "{count} operations have that name or key; `show` lists them. Choose with --origin and --scope"
            ))
        );
        Ok(found)
    }
}

#[derive(Debug, clap::Args)]
pub struct FilterArgs {
    /// Only those in this state: queued, waiting, stuck, unheard, unreadable, applied, not_applied or freed
    #[arg(long)]
    state: Option<OperationState>,

    /// Only those that are stuck, unheard or unreadable
    #[arg(long, conflicts_with = "state")]
    needs_attention: bool,

    #[command(flatten)]
    pub within: Within,
}

impl FilterArgs {
    pub fn filter(&self) -> Filter {
        let mut filter = Filter::default();
        (filter.state, filter.needs_attention) = (self.state, self.needs_attention);
        (filter.origin, filter.scope) = (self.within.origin.clone(), self.within.scope.clone());
        filter
    }
}

pub fn origin(text: &str) -> Result<String, &'static str> {
    let origin = Url::parse(text).ok().map(|url| url.origin()).filter(|origin| origin.is_tuple());
    origin.map(|origin| origin.ascii_serialization()).ok_or("write a URL with http:// or https://")
}
