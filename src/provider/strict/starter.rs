//! Builds the sandbox for one run of an agent program, with the user's settings and login in it.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use super::failed;
use super::folder::PrivateFolder;
use super::login::LoginKeeper;
use crate::agent_session::{Confinement, ProviderError};
use crate::config::{self, AllowedHost, Network};
use crate::home;
use crate::provider::launcher::Launcher;
use crate::provider::user_settings::{Login, Settings, UserFolder};
use crate::sandbox::{Bubblewrap, Connected, Contents, CurrentRules, Kind, Mount, Rules, Sandbox, Variables};

const CANNOT_BUILD: &str = "cannot prepare the strict sandbox";

pub struct Starter {
    /// Starts the program outside any sandbox. Those inside descend from it.
    pub launcher: Arc<Launcher>,
    bubblewrap: Bubblewrap,
    rules: CurrentRules,
    user: Option<(UserFolder, LoginKeeper)>,
}

/// What a program is given by the configuration, and of the user's own folder.
#[derive(Clone, PartialEq)]
pub struct Given {
    rules: Rules,
    settings: Settings,
    login: Option<Login>,
}

/// A sandbox with its folders, which must last as long as its program.
pub struct Site {
    pub folder: PrivateFolder,
    /// With the copy that the sandbox has mounted.
    pub login: Option<(LoginKeeper, PathBuf)>,
    sandbox: Arc<Sandbox>,
    rules: Rules,
    /// The program's variables outside, which name the user's own proxy.
    environment: Variables,
}

impl Starter {
    pub async fn new(
        launcher: Launcher,
        config: &config::Provider,
        rules: CurrentRules,
    ) -> Result<Self, ProviderError> {
        let bubblewrap = find_bubblewrap().await?;
        let launcher = Arc::new(launcher);
        let user = UserFolder::of(config, &launcher.environment);
        Ok(Self {
            user: user.map(|user| (user.clone(), LoginKeeper::start(user, launcher.clone()))),
            launcher,
            bubblewrap,
            rules,
        })
    }

    /// It is read anew for each session, as the program itself would.
    pub async fn given(&self) -> Result<Given, ProviderError> {
        let rules = (self.rules)();
        let Some((user, keeper)) = &self.user else {
            return Ok(Given {
                rules,
                settings: Settings::default(),
                login: None,
            });
        };
        let name = &self.launcher.name;
        let login = keeper.current().await.map_err(|error| {
            ProviderError::LoggedOut(format!(
                "provider `{name}` has a damaged login: log in again ({error:#})"
            ))
        })?;
        let settings = user.settings();
        let settings =
            settings.map_err(|error| failed(&format!("provider `{name}` has bad settings"), error))?;
        Ok(Given {
            rules,
            settings,
            login,
        })
    }

    pub fn new_folder(&self) -> Result<PrivateFolder, ProviderError> {
        PrivateFolder::create(&self.launcher.host).map_err(|error| failed(CANNOT_BUILD, error))
    }

    /// Returns the launcher that starts the program inside. It has no network until [`Site::connect`].
    pub fn build(
        &self,
        given: &Given,
        folder: PrivateFolder,
        paths: &Confinement,
    ) -> Result<(Launcher, Site), ProviderError> {
        let built = self.build_with(given, folder, paths, |sandbox| sandbox);
        built.map_err(|error| failed(CANNOT_BUILD, error))
    }

    /// The same, for a program whose paths come later, through [`Site::extend`].
    pub fn build_spare(&self, given: &Given) -> Result<(Launcher, Site), ProviderError> {
        let built = self.build_with(
            given,
            self.new_folder()?,
            &Confinement::default(),
            Sandbox::extensible,
        );
        built.map_err(|error| failed(CANNOT_BUILD, error))
    }

    /// Adds what the sandbox may have to do with a program's failure.
    pub async fn explain(&self, error: ProviderError) -> ProviderError {
        if let Err(cause) = find_bubblewrap().await {
            return cause;
        }
        match error {
            ProviderError::LoggedOut(message) if self.user.is_some() => ProviderError::LoggedOut(format!(
                "{message}. In the strict sandbox, a login must be in the program's own file, and not in a keyring"
            )),
            ProviderError::LoggedOut(message) => ProviderError::LoggedOut(format!(
                "{message}. In the strict sandbox, the profile's `readable` must name its settings"
            )),
            ProviderError::Failed(message) => ProviderError::Failed(format!(
                "{message}. If it lacks a file in the strict sandbox, add that to the profile's `readable`"
            )),
            other => other,
        }
    }

    fn build_with(
        &self,
        given: &Given,
        folder: PrivateFolder,
        paths: &Confinement,
        adjust: fn(Sandbox) -> Sandbox,
    ) -> io::Result<(Launcher, Site)> {
        let Launcher {
            host, environment, ..
        } = &*self.launcher;
        let endpoints = given.settings.endpoints.iter();
        let rules = given
            .rules
            .clone()
            .with_hosts(endpoints.filter_map(AllowedHost::of_url));
        let mut contents = rules.contents(paths);
        contents.command = self.launcher.words();
        for path in [folder.program(), folder.history()] {
            contents.mounts.push(Mount::new(path, Kind::Write));
        }

        let temporary = host.temporary_folder()?;
        let mut login = None;
        if let Some((user, keeper)) = &self.user {
            let copies = temporary.path().join("settings");
            furnish(&mut contents, &folder.program(), &copies, user, given)?;
            if given.login.is_some() {
                login = Some((keeper.clone(), copies.join(user.conventions.layout().login_file)));
            }
        }
        let environment = environment.variables();
        let sandbox = Sandbox::new(
            self.bubblewrap.clone(),
            host.exe(),
            temporary,
            environment,
            contents,
        )?;
        let sandbox = Arc::new(adjust(sandbox));
        let launcher = self.launcher.inside(sandbox.clone(), folder.history());
        let site = Site {
            folder,
            login,
            sandbox,
            rules,
            environment: environment.clone(),
        };
        Ok((launcher, site))
    }
}

impl Site {
    pub fn connect(&self, network: Network) -> Result<Connected, ProviderError> {
        let connected = self
            .sandbox
            .connect(self.rules.policy(network), &self.environment);
        connected.map_err(|error| failed(CANNOT_BUILD, error))
    }

    pub async fn extend(&self, paths: &Confinement) -> Result<(), ProviderError> {
        self.sandbox
            .extend(paths)
            .await
            .map_err(|error| failed(CANNOT_BUILD, error))
    }
}

async fn find_bubblewrap() -> Result<Bubblewrap, ProviderError> {
    let found = Bubblewrap::find().await;
    found.map_err(|error| ProviderError::NoSandbox(error.to_string()))
}

/// Makes `program` stand in for the user's folder. The read-only files are written in `copies`, and mounted there.
fn furnish(
    contents: &mut Contents,
    program: &Path,
    copies: &Path,
    user: &UserFolder,
    Given { settings, login, .. }: &Given,
) -> io::Result<()> {
    let layout = user.conventions.layout();
    contents.variables.insert(layout.variable.into(), program.into());
    let mounts = &mut contents.mounts;
    mounts.extend(Mount::resolve(&user.path, Kind::Hidden));
    mounts.extend(
        settings
            .readable
            .iter()
            .flat_map(|path| Mount::resolve(path, Kind::Read)),
    );

    // A resumed session may have left a link under any of these names, and neither Braid nor a mount may follow it.
    let vacated = |name: &str| {
        let path = program.join(name);
        home::remove_all(&path).map(|()| path)
    };
    vacated(layout.login_file)?;
    fs::create_dir(copies)?;
    let login = login.iter().map(|login| (&layout.login_file, &login.text));
    for (name, text) in settings.files.iter().chain(login) {
        fs::write(copies.join(name), text)?;
        mounts.push(Mount::new(vacated(name)?, Kind::ReadOther(copies.join(name))));
    }
    for (name, text) in &settings.state_files {
        fs::write(vacated(name)?, text)?;
    }
    for name in layout.folders {
        if let Ok(real) = user.path.join(name).canonicalize() {
            mounts.push(Mount::new(vacated(name)?, Kind::ReadOther(real)));
        }
    }
    Ok(())
}
