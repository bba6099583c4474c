from tmseg.cli.main import main

main()
