//! The `aws` types that are called directly, under the gate.

use super::world::*;
use crate::stack::site_with_certificate;

const PROVIDER: &str = "provider aws { region = aws.Region.us_east_1 }\n";

#[test]
fn a_certificate_its_records_and_a_distribution_apply_in_one_merge() {
    let open_loop = site_with_certificate()
        .replace("name, _ in zip_map(names, names)", "option in cert.domain_validation_options")
        .replace("cert.validation_records[name]", "option.resource_record");
    for files in [site_with_certificate(), &open_loop] {
        let world = one_stack();
        let pull = world.open(&stack("site", &format!("{PROVIDER}{files}")));
        assert_says(&pull.plan(), &["Merging applies this plan"]);
        world.merge(&pull);
        assert_omits(&pull.last_said(), &["waiting", "failed"]);
        assert_eq!(world.sandbox().resources().unwrap().iter().filter(|one| one.type_name != PARAMETER).count(), 5);
        assert_says(&world.open(&added("site", "b")).plan(), &["Carina plan: 1 to add\n"]);
    }
}

#[test]
fn a_setting_that_another_stack_has_is_reported_and_so_is_public_access() {
    let block = |rest: &str| format!("{PROVIDER}aws.s3.BucketPublicAccessBlock {{ bucket = {rest} }}\n");
    let owner =
        format!("let b = aws.s3.Bucket {{ bucket = 'shared' }}\n{}", block("b.bucket  block_public_acls = true"));
    let world = World::with(&[("one", &owner)]);
    let pull = world.open(&stack("two", &block("'shared'")));
    assert_says(&pull.plan(), &["Two stacks", "restrict_public_buckets", "overwrites what the bucket shared has now"]);
}
