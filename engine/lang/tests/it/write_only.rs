//! References to values that AWS never returns.

use crate::harness::*;

const DECLARED: &str = "
    let made = awscc.secretsmanager.Secret { generate_secret_string = { password_length = 20 } }
    let found = read awscc.secretsmanager.Secret { id = made.id }
    let user = awscc.iam.User { login_profile = { password = 'first', password_reset_required = true } }
    let other = awscc.iam.User { path = user.path  user_name = other_name }
    let other_name = 'other'
    let names = [found.name, other.arn]";

#[test]
fn one_that_the_files_do_not_set_is_refused() {
    each_fails(
        DECLARED,
        &[
            ("made.secret_string", "error[no-value] at `made.secret_string`: `made.secret_string` never has a value"),
            ("made.secret_string", "(set `secret_string` on `made` at stack/main.crn:4"),
            ("\"a${upper(made.secret_string)}\"", "`made.secret_string` never has a value"),
            ("secret([made.secret_string])", "`made.secret_string` never has a value"),
            ("made.generate_secret_string.exclude_numbers", "never has a value"),
            ("other.login_profile.password", "`other.login_profile.password` never has a value"),
            ("found.secret_string", "as with `env` or `decrypt`"),
        ],
    );
    each_reports(
        DECLARED,
        &[
            ("awscc.sqs.Queue { queue_name = made.secret_string }", "never has a value"),
            ("let w = wait made { until = made.secret_string == 'a' }", "never has a value"),
            ("for c in split(',', made.secret_string) { awscc.sqs.Queue { queue_name = c } }", "never has a value"),
            ("let w = wait made { until = made.name == 'a' }  exports { a = w.secret_string }", "never has a value"),
            ("let a = made.description ?? made.secret_string  exports { a = a }", "never has a value"),
        ],
    );
}

#[test]
fn one_that_is_set_or_has_a_fallback_is_accepted() {
    for input in [
        "exports { a = user.login_profile.password  b = made.generate_secret_string.password_length }",
        "exports { a = other.login_profile  b = other.login_profile.password_reset_required }",
        "let a = made.secret_string ?? 'none'  exports { a = a }",
        "let s = awscc.secretsmanager.Secret { secret_string_prefix = 'p' }  exports { a = s.secret_string }",
        "let u = awscc.iam.User { login_profile = secret({ password = 'p' }) }  exports { a = u.login_profile.password }",
        "let u = awscc.iam.User { login_profile = user.login_profile }  exports { a = u.login_profile.password }",
    ] {
        reports(&format!("{input}\n{DECLARED}"), &[]);
    }
}

#[test]
fn it_is_followed_through_a_module() {
    reports(
        "let vault = use { source = './vault' }  let v = vault {}  exports { password = v.password }
         --- vault/main.crn
         let s = awscc.secretsmanager.Secret {}  attributes { password = s.secret_string }",
        &["at `v.password`: `v.s.secret_string` never has a value"],
    );
}
