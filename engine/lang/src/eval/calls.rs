//! Calls of built-in functions, of closures and of the user's functions.

use std::sync::Arc;

use base64::Engine;

use super::annotations::Depth;
use super::scope::Scope;
use super::values::not_known;
use super::{Evaluator, Purpose, files, instances};
use crate::ops::{Builtin, Operation, mismatch};
use crate::term::{Closure, Kind, Term};
use crate::tree::{Expression, Function, Name};
use crate::ty::Ty;
use crate::{Answer, Diagnostic, Reason, Span, Unknown, codes, limits};

impl Evaluator<'_> {
    pub(super) fn call(
        &mut self,
        name: &Name,
        arguments: &[Expression],
        span: &Span,
        scope: &Scope,
    ) -> Result<Term, Diagnostic> {
        let arguments = self.values(arguments, scope);
        let builtin = Builtin::named(&name.text);
        if scope.template_values.is_some() {
            return self.builtin(template_function(name)?, arguments, span, scope);
        }
        if let Some(builtin) = builtin.filter(|builtin| builtin.is_reserved()) {
            return self.builtin(builtin, arguments, span, scope);
        }
        let directory = self.directory(scope.instance);
        if let Some(function) = directory.functions.get(&name.text) {
            return self.function(function, arguments, span, scope);
        }
        let named = match builtin {
            Some(_) if !self.may_name_a_function(&name.text, scope) => None,
            _ => self.lookup(&name.text, &name.span, scope)?,
        };
        match (named, builtin) {
            (Some(closure), _) if builtin.is_none() || matches!(closure.kind, Kind::Closure(_)) => {
                self.closure(&closure, arguments, span, scope)
            }
            (_, Some(builtin)) => self.builtin(builtin, arguments, span, scope),
            _ if &*name.text == "len" => self.builtin(Builtin::Length, arguments, span, scope),
            _ => {
                self.spend(directory.functions.len(), span)?;
                Err(no_such_function(name, directory.functions.keys().map(|name| &**name)))
            }
        }
    }

    fn builtin(
        &mut self,
        builtin: Builtin,
        arguments: Vec<Term>,
        span: &Span,
        scope: &Scope,
    ) -> Result<Term, Diagnostic> {
        let (fewest, most) = builtin.arity();
        if (1..fewest).contains(&arguments.len()) {
            return Term::new(Kind::Closure(Arc::new(Closure::Partial(builtin, arguments))), span).within_limits();
        }
        if !(fewest..=most).contains(&arguments.len()) {
            let error = wrong_count(builtin.name(), fewest, most, arguments.len(), span);
            return Err(error.help(format!("it is `{}`", builtin.signature())));
        }
        let arguments = instances::as_arguments(self, builtin, arguments)?;
        let result = match builtin {
            Builtin::Map if let Some(picked) = instances::pick(self, &arguments, span)? => Ok(picked),
            Builtin::Env | Builtin::Decrypt => self.ask_host(builtin, arguments, span),
            Builtin::File | Builtin::TemplateFile => files::call(self, builtin, arguments, span, scope),
            _ => {
                self.operate(Operation::Call(builtin), arguments, span).map_err(|error| with_signature(error, builtin))
            }
        }?;
        if matches!(builtin, Builtin::Secret | Builtin::Env | Builtin::Decrypt) && result.is_secret() {
            self.shared.budget.spend_bytes(result.bytes(), span)?;
            self.secrets.extend(result.to_value());
        }
        Ok(result)
    }

    fn closure(
        &mut self,
        closure: &Term,
        arguments: Vec<Term>,
        span: &Span,
        scope: &Scope,
    ) -> Result<Term, Diagnostic> {
        self.spend(1, span)?;
        match &closure.kind {
            Kind::Closure(closure) => match &**closure {
                Closure::Partial(builtin, given) => {
                    self.builtin(*builtin, given.iter().cloned().chain(arguments).collect(), span, scope)
                }
                Closure::Composed(first, second) => {
                    let between = self.closure(first, arguments, span, scope)?;
                    self.closure(second, vec![between], span, scope)
                }
            },
            Kind::Invalid => Ok(Term::invalid(span)),
            _ => Err(mismatch("a call", "a function", closure)),
        }
    }

    fn ask_host(&mut self, builtin: Builtin, arguments: Vec<Term>, span: &Span) -> Result<Term, Diagnostic> {
        if let Some(late) = arguments.iter().find(|argument| argument.holds_pending() && !argument.is_provisional()) {
            return Err(not_known(&format!("the argument of `{}`", builtin.name()), late));
        }
        let is_secret = builtin == Builtin::Decrypt || arguments.iter().any(Term::is_secret);
        let texts: Option<Vec<&Arc<str>>> = arguments.iter().map(|argument| argument.exposed().text()).collect();
        let Some(texts) = texts else {
            return Ok(self.operate(Operation::Call(builtin), arguments, span)?.secret_if(is_secret));
        };
        self.shared.budget.spend_bytes(texts.iter().map(|text| text.len()).sum(), span)?;
        let (source, answer) = match builtin {
            Builtin::Env if is_secret => ("env(...)".to_owned(), self.shared.sources.env(texts[0])),
            Builtin::Env => (format!("env('{}')", texts[0]), self.shared.sources.env(texts[0])),
            _ => ("decrypt(...)".to_owned(), self.decrypt(texts[0], texts.get(1).map(|key| &***key))),
        };
        let answered = match answer {
            Answer::Plain(text) => Term::string(text, span),
            Answer::Secret(text) => Term::string(text, span).secret(),
            Answer::Withheld => Term::unknown(Unknown::new(Reason::Withheld { source }), &Ty::STRING, span),
            Answer::Refused(_) if builtin == Builtin::Env && is_secret => {
                return Err(Diagnostic::error(codes::CALL, format!("{source} has no value")).at(span));
            }
            Answer::Refused(cause) => {
                return Err(Diagnostic::error(codes::CALL, format!("{source} has no value: {cause}")).at(span));
            }
        };
        self.shared.budget.spend_bytes(answered.bytes(), span)?;
        answered.secret_if(is_secret).within_limits()
    }

    fn decrypt(&mut self, text: &str, key: Option<&str>) -> Answer {
        let unbroken: String = text.split_ascii_whitespace().collect();
        match base64::engine::general_purpose::STANDARD.decode(unbroken) {
            Err(_) => Answer::Refused("the ciphertext is not base64, as `aws kms encrypt` prints it".to_owned()),
            Ok(_) if matches!(self.purpose, Purpose::Survey | Purpose::Trace) => Answer::Withheld,
            Ok(ciphertext) => self.shared.sources.decrypt(&ciphertext, key),
        }
    }

    fn function(
        &mut self,
        function: &Function,
        arguments: Vec<Term>,
        span: &Span,
        caller: &Scope,
    ) -> Result<Term, Diagnostic> {
        let (name, parameters) = (&function.name.text, &function.parameters);
        let required = parameters.iter().filter(|parameter| parameter.default.is_none()).count();
        if !(required..=parameters.len()).contains(&arguments.len()) {
            let help = format!("it is defined at {}", function.name.span.location());
            return Err(wrong_count(name, required, parameters.len(), arguments.len(), span).help(help));
        }
        self.spend(parameters.len() + self.calling.len() / limits::ELEMENT_BYTES, span)?;
        if self.calling.contains(&std::ptr::from_ref(function)) {
            let error = Diagnostic::error(codes::CYCLE, format!("`{name}` calls itself, directly or through others"));
            return Err(error.at(span).help("functions cannot be recursive"));
        }
        self.calling.push(function);
        let mut scope = caller.of_function();
        let mut given = arguments.into_iter();
        for parameter in parameters {
            let default =
                |this: &mut Self| parameter.default.as_ref().map(|default| this.value(default, &caller.of_function()));
            let value = self.or_default(given.next().unwrap_or_else(|| Term::absent(span)), default);
            let subject = || format!("the parameter `{}` of `{name}`", parameter.name.text);
            scope = scope
                .with(&parameter.name, self.annotated(value, parameter.ty.as_ref(), Depth::StackSummary, &subject));
        }
        let result = self.result_of(&function.body, scope);
        self.calling.pop();
        let subject = || format!("the result of `{name}`");
        Ok(self.annotated(result, function.returns.as_ref(), Depth::StackSummary, &subject).at(span))
    }
}

fn template_function(name: &Name) -> Result<Builtin, Diagnostic> {
    let help =
        "a template calls only the built-ins that compute: call it outside, and pass the result among the values";
    match Builtin::named(&name.text) {
        Some(builtin) if builtin.is_allowed_in_template() => Ok(builtin),
        None if Builtin::named_in_terraform(&name.text).is_some() => Err(no_such_function(name, std::iter::empty())),
        _ => {
            let error = Diagnostic::error(codes::CALL, format!("a template cannot call `{}`", name.text));
            Err(error.at(&name.span).help(help))
        }
    }
}

/// Terraform has the subject first, so an argument of the wrong type is often one in the wrong place.
fn with_signature(error: Diagnostic, builtin: Builtin) -> Diagnostic {
    let may_be_misplaced = error.code == codes::TYPE && error.help.is_none() && builtin.arity().0 > 1;
    if may_be_misplaced { error.help(format!("it is `{}`", builtin.signature())) } else { error }
}

/// What takes the place of a function of Terraform's that has no counterpart.
fn idiom_for(function: &str) -> Option<&'static str> {
    Some(match function {
        "coalesce" | "try" => "write `VALUE ?? FALLBACK`",
        "filebase64" => "write `base64_encode(file(PATH))`",
        "format" => "write `\"${a}-${b}\"`",
        "formatlist" => "write `for x in LIST { \"${x}\" }`",
        "compact" => "write `for x in LIST { if x != '' { x } }`",
        "element" => "write `LIST[i % length(LIST)]`",
        "tolist" | "tomap" => "leave it out: a list or a map needs no conversion",
        _ => return None,
    })
}

fn no_such_function<'a>(name: &Name, own: impl Iterator<Item = &'a str>) -> Diagnostic {
    let error = Diagnostic::error(codes::UNDEFINED, format!("there is no function `{}`", name.text)).at(&name.span);
    if let Some(meant) = Builtin::named_in_terraform(&name.text) {
        let error = error.help(format!("did you mean `{}`? It is `{}`", meant.name(), meant.signature()));
        // Terraform has the subject first.
        let has_same_order = !matches!(meant, Builtin::StartsWith | Builtin::EndsWith | Builtin::Contains);
        return if has_same_order { error.fix(&name.span, meant.name()) } else { error };
    }
    if let Some(idiom) = idiom_for(&name.text) {
        return error.help(idiom);
    }
    let known = own.chain(Builtin::all().map(|builtin| -> &str { builtin.name() }));
    error.help("define it with `fn`").suggesting(&name.text, &name.span, known)
}

fn wrong_count(name: &str, fewest: usize, most: usize, given: usize, span: &Span) -> Diagnostic {
    let wanted = match (fewest, most) {
        (1, 1) => "1 argument".to_owned(),
        _ if fewest == most => format!("{most} arguments"),
        _ => format!("{fewest} to {most} arguments"),
    };
    Diagnostic::error(codes::CALL, format!("`{name}` takes {wanted}, not {given}")).at(span)
}
