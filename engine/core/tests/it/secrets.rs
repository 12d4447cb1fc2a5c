//! Secrets that AWS quotes in its errors.

use carina_core::provider::ErrorKind;

use crate::model::{Quirks, simulate};
use crate::stack::Stack;

#[test]
fn an_error_that_quotes_only_the_secret_part_of_a_value_is_masked() {
    for value in ["\"user=app pass=${pin}\"", "join(':', ['app', upper(pin)])", "\"${pin} of ${topic.topic_arn}\""] {
        simulate(0, async {
            let refusing =
                Quirks::refusing(|_, ty, _| (ty.name.path() == "ssm.Parameter").then_some(ErrorKind::Rejected));
            let source = format!(
                "let pin = secret('Zq9x')
                 let topic = awscc.sns.Topic {{}}
                 let it = awscc.ssm.Parameter {{ name = 'it'  type = string  value = {value} }}"
            );
            let stack = Stack::new(Quirks { refusal_message: Some("bad text near ZQ9X"), ..refusing }, &source);
            assert_eq!(stack.apply_and_fail().await, "Invalid: bad text near (secret)", "{value}");
        });
    }
}
