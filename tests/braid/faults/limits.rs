//! Input past a limit is refused with its cause, and Braid serves on.

use braid::github::webhook;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};

use super::{client, process, quiet_turn, refused, service, suspend, unstarted};
use crate::world::{Mode, World, patiently};

const MIB: usize = 1 << 20;

async fn connect(url: &str) -> TcpStream {
    TcpStream::connect(url::Url::parse(url).unwrap().authority())
        .await
        .unwrap()
}

/// The head of a delivery whose signature has the right form and nothing more.
fn head(length: usize) -> String {
    let signature = "0".repeat(64);
    format!(
        "POST /webhook HTTP/1.1\r\nHost: x\r\nX-Hub-Signature-256: sha256={signature}\r\nContent-Length: {length}\r\n\r\n"
    )
}

/// The start of the answer, or nothing if the connection is closed first.
async fn answer(stream: &mut (impl AsyncRead + Unpin)) -> String {
    let mut buffer = [0; 1024];
    let length = patiently("an answer", stream.read(&mut buffer)).await.unwrap();
    String::from_utf8_lossy(&buffer[..length]).into_owned()
}

#[tokio::test]
async fn a_webhook_may_have_25_mib_and_needs_the_right_signature() {
    let world = World::start(Mode::App).await;
    let url = service(&world).await.ingress.unwrap();
    let deliver = async |secret: &str, body: String| {
        let signature = webhook::sign(&secret.into(), body.as_bytes());
        let request = client(&url).post(&url).header("x-hub-signature-256", signature);
        let request = request
            .header("x-github-event", "ping")
            .header("x-github-delivery", "1");
        let response = request.body(body).send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    };
    let largest = format!(r#"{{"zen":"{}"}}"#, "x".repeat(25 * MIB - 10));
    assert_eq!(deliver(&world.github.webhook_secret(), largest).await.0, 202);
    let (status, remedy) = deliver("another secret", "{}".into()).await;
    assert!(
        status == 401 && remedy.contains("webhook_secret_file"),
        "{remedy}"
    );

    let mut stream = connect(&url).await;
    stream.write_all(head(25 * MIB + 1).as_bytes()).await.unwrap();
    assert!(answer(&mut stream).await.starts_with("HTTP/1.1 413"));
}

#[tokio::test]
async fn a_request_that_stalls_is_dropped_at_every_door_and_holds_up_no_other() {
    let world = World::start(Mode::App).await;
    let service = service(&world).await;
    let ingress = service.ingress.unwrap();
    let (mut silent, mut half_sent) = (connect(&service.health).await, connect(&ingress).await);
    half_sent.write_all((head(100) + "{").as_bytes()).await.unwrap();
    let mut socket = UnixStream::connect(world.config.socket_path()).await.unwrap();
    socket.write_all(b"{").await.unwrap();

    world.idle_issue("It wobbles.").await;
    // The command line has the same limit, and waits it out alongside.
    let suspended = World::start(Mode::App).await;
    suspend(suspended.pid()).await;
    suspended
        .operator
        .run("status")
        .await
        .failed(1, "if `braid serve` is suspended");
    assert_eq!(answer(&mut silent).await, "");
    assert!(answer(&mut half_sent).await.starts_with("HTTP/1.1 408"));
    assert!(answer(&mut socket).await.contains("within 10 seconds"));
}

#[tokio::test]
async fn unverified_bodies_hold_bounded_memory_and_starve_no_real_delivery() {
    let world = World::start(Mode::App).await;
    let (url, memory) = (service(&world).await.ingress.unwrap(), || {
        process(world.pid(), |it| it.memory()).unwrap()
    });
    let (before, body) = (memory(), vec![b'x'; 12 * MIB]);
    let unfinished = (0..40).map(|_| async {
        let mut stream = connect(&url).await;
        stream.write_all(head(body.len() + 1).as_bytes()).await.unwrap();
        stream.write_all(&body).await.is_ok().then_some(stream)
    });
    let _held: Vec<_> = futures::future::join_all(unfinished).await;
    let grown = memory().saturating_sub(before) as usize / MIB;
    assert!(grown < 200, "480 MiB of requests grew Braid by {grown} MiB");
    world.idle_issue("It wobbles.").await;
}

#[tokio::test]
async fn a_write_may_fill_githubs_limit_exactly_with_its_attribution() {
    let world = World::start(Mode::App).await;
    let (issue, mut turn) = quiet_turn(&world).await;
    let first = turn.comment("x").await;
    let length = |id| world.github.comment(id).unwrap().body.chars().count();
    let room = 65_536 - (length(first) - 1);
    let command = |characters: usize| {
        let file = world.operator.write("body", "é".repeat(characters));
        format!("braid gh comment create --body-file {}", file.display())
    };
    for (characters, words) in [
        (room + 1, "65537 characters with its attribution"),
        (MIB, "over 1 MiB"),
    ] {
        let output = turn.try_run(&command(characters)).await;
        assert!(output.code == 2 && output.text.contains(words), "{output:?}");
    }
    turn.ok(&command(room)).await;
    assert_eq!(world.replies(issue).len(), 2);
    assert_eq!(length(world.github.comments(issue).pop().unwrap().id), 65_536);
}

#[tokio::test]
async fn the_socket_refuses_a_message_that_is_too_long_unreadable_or_has_no_key() {
    let world = World::start(Mode::App).await;
    for (message, words) in [
        ("x".repeat(MIB + 1), "over 1 MiB"),
        ("hello\n".into(), "cannot read the request"),
        (
            "{\"operation\":\"git_token\"}\n".into(),
            "neither a session's token nor the operator's key",
        ),
    ] {
        let mut socket = UnixStream::connect(world.config.socket_path()).await.unwrap();
        socket.write_all(message.as_bytes()).await.unwrap();
        assert!(answer(&mut socket).await.contains(words), "{words}");
    }
}

#[tokio::test]
async fn an_endless_line_from_the_agent_program_and_a_huge_configuration_are_refused() {
    let mut world = unstarted(Mode::Token).await;
    world.config.providers.get_mut("agent").unwrap().command =
        ["sh", "-c", "cat /dev/zero"].map(Into::into).into();
    refused(&world).await.failed(1, "more than 64 MiB");
    world.config.profiles[0].instructions = Some("x".repeat(MIB));
    refused(&world).await.failed(2, "1 MiB");
}
