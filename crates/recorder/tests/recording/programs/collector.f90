! Calls gprofng's Fortran entry points. Each of the three routines runs for 150 ms.
program collector
    character(len=16) :: name = "one"
    call first()
    call collector_sample(name)
    call collector_pause()
    call hidden()
    call collector_resume()
    call later()
    call collector_sample("two, and more"(1:3))
    call collector_terminate_expt()
    call hidden()
end program

subroutine spin()
    real :: start, now
    integer, volatile :: step
    call cpu_time(start)
    now = start
    do while (now < start + 0.15)
        do step = 1, 100000
        end do
        call cpu_time(now)
    end do
end subroutine

subroutine first()
    call spin()
end subroutine

subroutine later()
    call spin()
end subroutine

subroutine hidden()
    call spin()
end subroutine
