from s2s_cli.main import main

main()
