//! EC2's own protocol, with `DescribeAvailabilityZones` and `DescribeImages`.

use std::collections::BTreeMap;

use http::StatusCode;

use crate::cloud_control::Session;
use crate::side_services::escape;
use crate::store::Failure;
use crate::{images, network_defaults};

/// Small, so that a client that reads only the first page is found out.
const IMAGES_PER_PAGE: usize = 20;

/// A request's parameters.
struct Form(BTreeMap<String, String>);

/// One zone or image: each property's filter, element and value.
type Item = Vec<(&'static str, &'static str, String)>;

pub(crate) fn answer(session: &Session, body: &[u8]) -> rusqlite::Result<(StatusCode, String)> {
    let form = Form(form_urlencoded::parse(body).into_owned().collect());
    let action = form.0.get("Action").map_or("", String::as_str);
    let fault = |type_name| session.direct_read(type_name, None, &format!("ec2:{action}"));
    let result = match action {
        "DescribeAvailabilityZones" => fault("AWS::EC2::AvailabilityZones")?.map_or_else(|| zones(session, &form), Err),
        "DescribeImages" => fault("AWS::EC2::Image")?.map_or_else(|| images(session, &form), Err),
        _ => match network_defaults::describe(session, action, form.0.get("Filter.1.Value.1").map(String::as_str))? {
            Some(content) => fault("AWS::EC2::Defaults")?.map_or(Ok(content), Err),
            None => Err(Failure::new("InvalidAction", format!("The sandbox does not simulate the action '{action}'"))),
        },
    };
    Ok(match result {
        Ok(content) => (StatusCode::OK, format!("<{action}Response>{content}</{action}Response>")),
        Err(Failure { code, message }) => {
            let (status, code) = match code.as_str() {
                "AccessDeniedException" => (StatusCode::FORBIDDEN, "UnauthorizedOperation"),
                "ThrottlingException" => (StatusCode::SERVICE_UNAVAILABLE, "RequestLimitExceeded"),
                "ServiceInternalErrorException" => (StatusCode::INTERNAL_SERVER_ERROR, "InternalError"),
                other => (StatusCode::BAD_REQUEST, other),
            };
            let error = format!("<Error><Code>{code}</Code><Message>{}</Message></Error>", escape(&message));
            (status, format!("<Response><Errors>{error}</Errors></Response>"))
        }
    })
}

/// Three that can be used, out of order, beside one that cannot and a local zone.
fn zones(session: &Session, form: &Form) -> Result<String, Failure> {
    let ordinary = "availability-zone";
    let zones = [
        ("b", ordinary, "available"),
        ("-lcl-1a", "local-zone", "available"),
        ("c", ordinary, "available"),
        ("z", ordinary, "unavailable"),
        ("a", ordinary, "available"),
    ];
    let item = |(ending, kind, state): (&str, &str, &str)| {
        vec![
            ("zone-name", "zoneName", format!("{}{ending}", session.caller.region)),
            ("zone-type", "zoneType", kind.to_owned()),
            ("state", "zoneState", state.to_owned()),
        ]
    };
    Ok(format!("<availabilityZoneInfo>{}</availabilityZoneInfo>", form.filtered(zones.map(item).into_iter())?.concat()))
}

fn images(session: &Session, form: &Form) -> Result<String, Failure> {
    let owners = form.list("Owner");
    let is_owned = |image: &images::Image| {
        owners.is_empty() || owners.contains(&image.owner.account) || owners.contains(&image.owner.alias)
    };
    let item = |image: images::Image| {
        vec![
            ("image-id", "imageId", image.id(&session.caller.region)),
            ("state", "imageState", "available".to_owned()),
            ("owner-id", "imageOwnerId", image.owner.account.to_owned()),
            ("creation-date", "creationDate", format!("{}T08:00:00.000Z", image.date)),
            ("name", "name", image.name),
        ]
    };
    let found = form.filtered(images::all().filter(is_owned).map(item))?;
    let page = form.0.get("NextToken").and_then(|token| token.parse().ok()).unwrap_or(0_usize);
    let mut pages = found.chunks(IMAGES_PER_PAGE).skip(page);
    let items = pages.next().unwrap_or_default().concat();
    let next = pages.next().map(|_| format!("<nextToken>{}</nextToken>", page + 1)).unwrap_or_default();
    Ok(format!("<imagesSet>{items}</imagesSet>{next}"))
}

impl Form {
    fn list(&self, name: &str) -> Vec<&str> {
        (1..).map_while(|number| self.0.get(&format!("{name}.{number}"))).map(String::as_str).collect()
    }

    /// The XML of each item that passes every filter.
    fn filtered(&self, items: impl Iterator<Item = Item>) -> Result<Vec<String>, Failure> {
        let filter = |number| {
            Some((self.0.get(&format!("Filter.{number}.Name"))?, self.list(&format!("Filter.{number}.Value"))))
        };
        let filters: Vec<_> = (1..).map_while(filter).collect();
        let mut passed = Vec::new();
        for item in items {
            let mut passes = true;
            for (name, patterns) in &filters {
                let invalid = || Failure::new("InvalidParameterValue", format!("The filter '{name}' is invalid"));
                let (_, _, value) = item.iter().find(|(own, ..)| own == name).ok_or_else(invalid)?;
                passes &= patterns.iter().any(|pattern| fits(pattern, value));
            }
            if passes {
                let elements =
                    item.iter().map(|(_, element, value)| format!("<{element}>{}</{element}>", escape(value)));
                passed.push(format!("<item>{}</item>", elements.collect::<String>()));
            }
        }
        Ok(passed)
    }
}

/// `*` stands for any text, and `?` for one character.
fn fits(pattern: &str, text: &str) -> bool {
    let text = text.as_bytes();
    // For each length, whether the pattern so far fits that much of the text.
    let mut fitting: Vec<bool> = (0..=text.len()).map(|length| length == 0).collect();
    for symbol in pattern.bytes() {
        let shortest = fitting.iter().position(|fits| *fits);
        let fits_at = |length: usize| match symbol {
            b'*' => shortest.is_some_and(|shortest| shortest <= length),
            _ => length > 0 && fitting[length - 1] && (symbol == b'?' || symbol == text[length - 1]),
        };
        fitting = (0..=text.len()).map(fits_at).collect();
    }
    fitting[text.len()]
}
