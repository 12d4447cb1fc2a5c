//! The sizes that GitHub refuses. Where its unit is not documented, the stricter one (bytes) counts.

use serde_json::Value;

pub(super) fn check_comment(body: &Value) -> Result<&str, String> {
    match body["body"].as_str() {
        None | Some("") => Err("Body cannot be blank".to_owned()),
        Some(text) if text.len() > 65_536 => Err("Body is too long (maximum is 65536 characters)".to_owned()),
        Some(text) => Ok(text),
    }
}

pub(super) fn check_run(body: &Value) -> Result<(), String> {
    if body["status"] == "completed" && !body["conclusion"].is_string() {
        return Err("conclusion is required".to_owned());
    }
    let output = &body["output"];
    if !output.is_null() {
        text(output, "title", 1024)?;
        text(output, "summary", 65_535)?;
        optional_text(output, "text", 65_535)?;
    }
    for annotation in list(output, "annotations", 50)? {
        text(annotation, "path", 4096)?;
        text(annotation, "annotation_level", 7)?;
        text(annotation, "message", 64 * 1024)?;
        optional_text(annotation, "title", 255)?;
        let lines = annotation["start_line"].as_u64().zip(annotation["end_line"].as_u64());
        if !lines.is_some_and(|(start, end)| (1..=end).contains(&start)) {
            return Err("an annotation's lines are invalid".to_owned());
        }
    }
    for action in list(body, "actions", 3)? {
        text(action, "label", 20)?;
        text(action, "identifier", 20)?;
        text(action, "description", 40)?;
    }
    Ok(())
}

fn text(object: &Value, field: &str, most: usize) -> Result<(), String> {
    match object[field].as_str() {
        None => Err(format!("{field} is required")),
        Some(text) if text.len() > most => Err(format!("{field} is longer than {most}")),
        Some(_) => Ok(()),
    }
}

fn optional_text(object: &Value, field: &str, most: usize) -> Result<(), String> {
    object.get(field).map_or(Ok(()), |_| text(object, field, most))
}

fn list<'a>(object: &'a Value, field: &str, most: usize) -> Result<&'a [Value], String> {
    let items = object[field].as_array().map_or(&[][..], Vec::as_slice);
    if items.len() > most {
        return Err(format!("no more than {most} {field} are allowed"));
    }
    Ok(items)
}
