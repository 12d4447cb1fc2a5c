fn main() -> std::process::ExitCode {
    carina_bot::cli::main()
}
