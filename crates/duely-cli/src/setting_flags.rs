//! A flag for each queue setting.

use duely::Settings;
use duely_syntax::settings::Definition;

macro_rules! setting_flags {
    ($($name:ident: $type:ty { $($columns:tt)+ })+) => {
        #[derive(clap::Args)]
        pub(crate) struct SettingFlags {$(
            #[arg(long, help = definition(stringify!($name)).help())]
            #[arg(value_name = definition(stringify!($name)).kind.placeholder())]
            $name: Option<String>,
        )+}

        impl SettingFlags {
            /// The settings whose flags were given.
            pub(crate) fn settings(self) -> Settings {
                let mut settings = Settings::new();
                $(if let Some(value) = self.$name {
                    settings = settings.setting(stringify!($name), value);
                })+
                settings
            }
        }
    };
}
duely_syntax::with_setting_rows!(setting_flags);

fn definition(name: &str) -> &'static Definition {
    Definition::named(name).expect("each row of the table has a definition")
}
