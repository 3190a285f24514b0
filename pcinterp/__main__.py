from pcinterp.cli import main

main()
