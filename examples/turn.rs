//! Runs two turns of one conversation: `cargo run --example turn ~/.petasos`

fn main() -> Result<(), Box<dyn std::error::Error>> {
    petasos::init();
    let home = std::env::args_os().nth(1).ok_or("name a home, such as ~/.petasos")?;

    let agent = petasos::Agent::open(home, Vec::new())?;
    let mut conversation = agent.conversation()?;
    println!("{}", conversation.ask("Which kernel does this machine run?")?);
    println!("{}", conversation.ask("Say that in five words.")?);
    Ok(())
}
