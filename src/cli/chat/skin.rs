//! The colours.

/// What a piece of text is. The skin says how that looks.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Tone {
    #[default]
    Plain,
    Accent,
    Code,
    Dim,
    Good,
    Bad,
    Warning,
}

/// The names are Hermes's.
#[derive(Clone, Copy, Debug, Default, PartialEq, strum::EnumString, strum::VariantNames, strum::Display)]
#[strum(serialize_all = "kebab-case", ascii_case_insensitive)]
pub(super) enum Skin {
    #[default]
    Default,
    Mono,
    Slate,
    Daylight,
    WarmLightmode,
    Ares,
    Poseidon,
    Sisyphus,
    Charizard,
}

impl Skin {
    /// The parameters of the escape sequence that selects it.
    pub(super) fn code(self, tone: Tone) -> &'static str {
        let (accent, code) = match self {
            // The terminal's own palette, which suits its background.
            Self::Default => ("36", "35"),
            Self::Mono => ("1", ""),
            Self::Slate => ("38;5;111", "38;5;152"),
            Self::Daylight => ("38;5;26", "38;5;90"),
            Self::WarmLightmode => ("38;5;130", "38;5;94"),
            Self::Ares => ("38;5;167", "38;5;180"),
            Self::Poseidon => ("38;5;38", "38;5;116"),
            Self::Sisyphus => ("38;5;255", "38;5;248"),
            Self::Charizard => ("38;5;208", "38;5;221"),
        };
        match tone {
            Tone::Plain => "",
            Tone::Accent => accent,
            Tone::Code => code,
            Tone::Dim => "2",
            Tone::Good if self == Self::Mono => "",
            Tone::Bad | Tone::Warning if self == Self::Mono => "1",
            Tone::Good => "32",
            Tone::Bad => "31",
            Tone::Warning => "33",
        }
    }
}
