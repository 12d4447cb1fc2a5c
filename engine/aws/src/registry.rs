//! Fetches resource schemas from CloudFormation's registry.

use carina_core::provider::CloudError;
use carina_schema::Source;

use crate::errors::rejected;
use crate::query_api::{QueryApi, parameters};

pub struct Registry(QueryApi);

impl Registry {
    pub(crate) fn new(api: QueryApi) -> Registry {
        Registry(api)
    }

    /// AWS's own types that Cloud Control can provision, named as `AWS::EC2::VPC`.
    pub async fn type_names(&self) -> Result<Vec<String>, CloudError> {
        let mut names = Vec::new();
        for provisioning in ["FULLY_MUTABLE", "IMMUTABLE"] {
            let filter = parameters([
                ("Visibility", "PUBLIC"),
                ("Type", "RESOURCE"),
                ("Filters.Category", "AWS_TYPES"),
                ("ProvisioningType", provisioning),
                ("MaxResults", "100"),
            ]);
            for page in self.0.pages("ListTypes", filter, "NextToken").await? {
                let listed = page.members("TypeSummaries").filter_map(|summary| summary.text_of("TypeName"));
                names.extend(listed.filter(|name| name.starts_with("AWS::")).map(str::to_owned));
            }
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub async fn schema(&self, cloud_name: &str) -> Result<Source, CloudError> {
        let answer = self.0.call("DescribeType", &parameters([("Type", "RESOURCE"), ("TypeName", cloud_name)])).await?;
        let unusable =
            |why: String| rejected("UnusableAnswer", format!("the schema of {cloud_name} cannot be used: {why}"));
        let schema = Source::parse(answer.text_of("Schema").unwrap_or_default().as_bytes())
            .map_err(|error| unusable(error.to_string()))?;
        match schema.cloud_name() {
            found if found != cloud_name => Err(unusable(format!("it describes `{found}`"))),
            _ if !schema.is_provisionable() => Err(unusable("Cloud Control cannot provision the type".to_owned())),
            _ => Ok(schema),
        }
    }
}
