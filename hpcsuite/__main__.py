from hpcsuite.cli.main import main

main()
