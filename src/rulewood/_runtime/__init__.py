"""What every layer needs: errors, argument checks, threads, cancellation and progress."""
