//! The settings for Azure Blob Storage.

use object_store::azure::{AzureConfigKey as Key, MicrosoftAzureBuilder};

use super::bucket::{Client, Learnt, bad_settings, no_retries};
use super::connector::Connector;
use super::{is_on, variable};
use crate::{Result, bail};

/// The settings under the names that Azure's own command has for them, which the library does not know.
fn settings_of_the_command() -> Vec<(Key, String)> {
    let mut settings = Vec::new();
    let connection = variable(&["AZURE_STORAGE_CONNECTION_STRING"]).unwrap_or_default();
    for (name, value) in connection.split(';').filter_map(|setting| setting.split_once('=')) {
        let key = match &*name.trim().to_ascii_lowercase() {
            "accountname" => Key::AccountName,
            "accountkey" => Key::AccessKey,
            "sharedaccesssignature" => Key::SasKey,
            "blobendpoint" => Key::Endpoint,
            "usedevelopmentstorage" => Key::UseEmulator,
            _ => continue,
        };
        settings.push((key, value.trim().into()));
    }
    settings.extend(variable(&["AZURE_STORAGE_ACCOUNT"]).map(|name| (Key::AccountName, name)));
    settings.extend(variable(&["AZURE_STORAGE_KEY"]).map(|key| (Key::AccessKey, key)));
    settings
}

pub(super) fn client(origin: &str, learnt: &Learnt) -> Result<Client> {
    let mut builder = MicrosoftAzureBuilder::from_env().with_url(origin);
    for (key, value) in settings_of_the_command() {
        builder = builder.with_config(key, value);
    }
    let has =
        |key: &Key| builder.get_config_value(key).is_some_and(|value| !["", "false"].contains(&&*value));
    if !(origin.contains('@') || has(&Key::AccountName) || has(&Key::UseEmulator)) {
        bail!(
            BadRequest,
            "no storage account is named. Set AZURE_STORAGE_ACCOUNT, or give abfs://CONTAINER@ACCOUNT.dfs.core.windows.net/"
        );
    }
    let secrets = [
        Key::AccessKey,
        Key::SasKey,
        Key::Token,
        Key::ClientSecret,
        Key::FederatedTokenFile,
        Key::UseAzureCli,
        Key::UseEmulator,
        Key::CredentialType,
    ];
    let is_signed = (secrets.iter().any(has) || learnt.needs_role) && !is_on("AZURE_SKIP_SIGNATURE");
    let builder = builder
        .with_skip_signature(!is_signed)
        .with_http_connector(Connector::default())
        .with_retry(no_retries());
    let store = builder.build().map_err(bad_settings)?;
    let credentials = is_signed.then(|| store.credentials().clone());
    Ok(Client::new(store, credentials))
}
