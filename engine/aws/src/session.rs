//! What every call to one account and region is made with.

use aws_config::SdkConfig;
use carina_core::provider::CloudError;
use carina_core::retry::retry_cloud_call;
use tokio::sync::OnceCell;

use crate::cloud_control::CloudControl;
use crate::connector::without_retries;
use crate::errors::{from_sdk, rejected};

pub(crate) struct Session {
    pub config: SdkConfig,
    pub region: String,
    pub cloud: CloudControl,
    caller: OnceCell<Caller>,
}

pub(crate) struct Caller {
    pub account: String,
    pub arn: String,
    pub user_id: String,
}

impl Session {
    pub fn new(config: SdkConfig, region: &str) -> Session {
        Session { cloud: CloudControl::new(&config), config, region: region.to_owned(), caller: OnceCell::new() }
    }

    pub async fn caller(&self) -> Result<&Caller, CloudError> {
        let ask = async || {
            let request = aws_sdk_sts::Client::new(&without_retries(&self.config)).get_caller_identity();
            let answer = retry_cloud_call(|| async { request.clone().send().await.map_err(from_sdk) }).await?;
            let account = answer.account.ok_or_else(|| rejected("UnusableAnswer", "STS answered with no account"))?;
            Ok(Caller { account, arn: answer.arn.unwrap_or_default(), user_id: answer.user_id.unwrap_or_default() })
        };
        self.caller.get_or_try_init(ask).await
    }
}
