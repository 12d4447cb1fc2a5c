use carina_schema::{Catalog, ProviderKind};

use super::*;

/// What is wrong with the values that one type is given when it is created with nothing written.
fn faults_of(ty: &ResourceType, seed: u64) -> Vec<String> {
    let place = Place { account: crate::DEFAULT_ACCOUNT.to_owned(), region: "eu-west-1".to_owned() }.home_of(ty);
    let mut properties = json!({});
    crate::model::add_defaults(ty, &mut properties);
    Inventor::new(ty, &place, Rng::with_seed(seed)).complete(&mut properties);
    let fault = |field: &Field| {
        let is_identifier = ty.primary_identifier.iter().any(|part| part.as_attribute() == Some(&field.name));
        let is_output = ty.read_only.has_attribute(&field.name);
        match properties.get(&field.cloud_name) {
            // The rest of such a struct is the user's to write.
            Some(Json::Object(_)) if field.required => None,
            Some(value) => (!validate::fits(ty, &field.shape, value)).then(|| format!("{} = {value}", field.name)),
            None => (is_output && (is_identifier || field.name == "arn")).then(|| format!("{} is missing", field.name)),
        }
    };
    let fields = ty.root().fields.iter().filter(|field| !field.cloud_name.is_empty());
    fields.filter_map(fault).map(|fault| format!("{}: {fault}", ty.name)).collect()
}

#[test]
fn every_type_gets_an_identifier_an_arn_and_only_values_that_fit_its_schema() {
    let catalog = Catalog::bundled().without_facts();
    let names = catalog.names().into_iter().filter(|name| name.provider() == ProviderKind::Awscc);
    let faults: Vec<String> =
        names.zip(0..).flat_map(|(name, seed)| faults_of(&catalog.get(&name).unwrap(), seed)).collect();
    assert!(faults.is_empty(), "{faults:#?}");
}
