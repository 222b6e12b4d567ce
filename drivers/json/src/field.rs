//! The fields of templates, which stand between `{{` and `}}`.

/// The bound of `random`. It is far from overflow, and leaves a float room for the decimals.
const MAX_RANDOM: f64 = 1e12;

/// A value that a bot fills in.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Field {
    Bot,
    Session,
    Profile,
    ConnectData,
    /// Text that is the same for every bot.
    Constant(String),
    Account(usize),
    Captured(usize),
    Seq,
    Id,
    UnixMillis,
    UnixMicros,
    ElapsedMillis,
    RandomInteger(i64, i64),
    RandomFloat(f64, f64),
    Choice(Vec<String>),
    Uuid,
    /// One axis, or all three as a list.
    Position(Option<usize>),
    Aim(Option<usize>),
    Yaw,
    Pitch,
    Shot(ShotField),
}

/// A value of the shot that is being fired.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum ShotField {
    /// One axis, or all three as a list.
    Origin(Option<usize>),
    Direction(Option<usize>),
    Yaw,
    Pitch,
    ViewTime,
    Time,
    Target,
}

const BUILT_IN: &[(&str, Field)] = &[
    ("bot", Field::Bot),
    ("session", Field::Session),
    ("profile", Field::Profile),
    ("connect_data", Field::ConnectData),
    ("seq", Field::Seq),
    ("id", Field::Id),
    ("time", Field::UnixMillis),
    ("time_us", Field::UnixMicros),
    ("elapsed", Field::ElapsedMillis),
    ("random", Field::RandomFloat(0.0, 1.0)),
    ("uuid", Field::Uuid),
    ("pos", Field::Position(None)),
    ("pos.x", Field::Position(Some(0))),
    ("pos.y", Field::Position(Some(1))),
    ("pos.z", Field::Position(Some(2))),
    ("aim", Field::Aim(None)),
    ("aim.x", Field::Aim(Some(0))),
    ("aim.y", Field::Aim(Some(1))),
    ("aim.z", Field::Aim(Some(2))),
    ("aim.yaw", Field::Yaw),
    ("aim.pitch", Field::Pitch),
];

impl Field {
    /// Whether it stays the same from one message to the next, until something is captured.
    pub(crate) fn is_stable(&self) -> bool {
        use Field::*;
        matches!(
            self,
            Bot | Session | Profile | ConnectData | Constant(_) | Account(_) | Captured(_)
        )
    }

    /// Whether it has no value until the connection is open.
    pub(crate) fn needs_connection(&self) -> bool {
        use Field::*;
        matches!(
            self,
            ConnectData | Seq | Id | UnixMillis | UnixMicros | ElapsedMillis
        )
    }
}

/// The names that a scenario adds to the built-in ones.
pub(crate) struct Scope<'a> {
    pub(crate) variable: &'a mut dyn FnMut(&str) -> Result<String, String>,
    /// The columns of the accounts that templates use. It is `None` if there is no file.
    pub(crate) columns: Option<Vec<String>>,
    /// The names that have been captured by the time that the current template is used.
    pub(crate) captured: Vec<String>,
    /// Whether the current template is a shot's.
    pub(crate) has_shot: bool,
    pub(crate) is_enet: bool,
}

impl Scope<'_> {
    pub(crate) fn field(&mut self, text: &str) -> Result<Field, String> {
        if text == "connect_data" && !self.is_enet {
            return Err("only ENet has `connect_data`; it needs an enet:// target".into());
        }
        if let Some((_, field)) = BUILT_IN.iter().find(|(name, _)| *name == text) {
            return Ok(field.clone());
        }
        if let Some((function, list)) = text.strip_suffix(')').and_then(|t| t.split_once('(')) {
            let arguments: Vec<_> = list.split(',').map(str::trim).collect();
            match function.trim() {
                "random" => return random(&arguments),
                "choice" => return choice(&arguments),
                _ => {}
            }
        }
        match text.split_once('.') {
            Some(("env", name)) => (self.variable)(name).map(Field::Constant),
            Some(("account", column)) => self.column(column),
            Some(("captured", name)) => self.capture(name),
            Some(("shot", name)) if self.has_shot => shot(name).map(Field::Shot),
            Some(("shot", _)) => Err(format!("only the `text` of [driver.shooter] has `{text}`")),
            _ => Err(self.unknown(text)),
        }
    }

    fn column(&mut self, column: &str) -> Result<Field, String> {
        let advice = "{{account.COLUMN}} needs a file; add accounts = \"accounts.csv\" to [driver]";
        let columns = self.columns.as_mut().ok_or(advice)?;
        Ok(Field::Account(intern(columns, column)))
    }

    fn capture(&self, name: &str) -> Result<Field, String> {
        let index = self.captured.iter().position(|known| known == name);
        index.map(Field::Captured).ok_or_else(|| {
            let known = match self.captured.is_empty() {
                true => format!("add capture = {{ {name} = \"/POINTER\" }} to an earlier step"),
                false => format!("by then there is {}", self.captured.join(", ")),
            };
            format!("nothing captures `{name}` before it is used; {known}")
        })
    }

    fn unknown(&self, text: &str) -> String {
        if self.captured.iter().any(|name| name == text) {
            return format!("`{text}` is no template value; write {{{{captured.{text}}}}}");
        }
        let plain: Vec<_> = BUILT_IN.iter().map(|(name, _)| *name).collect();
        format!(
            "`{text}` is no template value; the choices are {}, random(A,B), choice(A,B,...), \
             account.COLUMN, captured.NAME and env.NAME",
            plain.join(", ")
        )
    }
}

/// Returns the index of `name` in `names`, and adds it first if it is new.
pub(crate) fn intern(names: &mut Vec<String>, name: &str) -> usize {
    let index = names.iter().position(|known| known == name);
    index.unwrap_or_else(|| {
        names.push(name.into());
        names.len() - 1
    })
}

fn shot(name: &str) -> Result<ShotField, String> {
    let (vector, axis) = match name.split_once('.') {
        Some((vector, "x")) => (vector, Some(0)),
        Some((vector, "y")) => (vector, Some(1)),
        Some((vector, "z")) => (vector, Some(2)),
        _ => (name, None),
    };
    match (vector, name) {
        ("origin", _) => Ok(ShotField::Origin(axis)),
        ("dir", _) => Ok(ShotField::Direction(axis)),
        (_, "yaw") => Ok(ShotField::Yaw),
        (_, "pitch") => Ok(ShotField::Pitch),
        (_, "view_time") => Ok(ShotField::ViewTime),
        (_, "time") => Ok(ShotField::Time),
        (_, "target") => Ok(ShotField::Target),
        _ => Err(format!(
            "a shot has no `{name}`; the choices are origin and dir, also with .x, .y or .z, and \
             yaw, pitch, view_time, time and target"
        )),
    }
}

fn random(arguments: &[&str]) -> Result<Field, String> {
    let usage = "random needs its lowest and its highest number, each within ±10^12, \
                 as in random(1,6) or random(-1.0,1.0)";
    let bound = |text: &str| text.parse().ok().filter(|n: &f64| n.abs() <= MAX_RANDOM);
    let [first, second] = arguments else {
        return Err(usage.into());
    };
    let bounds = bound(first).zip(bound(second));
    let (low, high) = bounds.filter(|(low, high)| low <= high).ok_or(usage)?;
    Ok(match (first.parse(), second.parse()) {
        (Ok(low), Ok(high)) => Field::RandomInteger(low, high),
        _ => Field::RandomFloat(low, high),
    })
}

fn choice(arguments: &[&str]) -> Result<Field, String> {
    if arguments.contains(&"") {
        return Err("choice needs values between commas, as in choice(red,blue)".into());
    }
    let unquoted = arguments
        .iter()
        .map(|choice| choice.trim_matches(['"', '\'']));
    Ok(Field::Choice(unquoted.map(Into::into).collect()))
}
